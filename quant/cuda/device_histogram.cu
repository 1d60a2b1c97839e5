#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include <algorithm>

#include "quant/cuda/count.h"
#include "quant/cuda/device_histogram.h"
#include "quant/cuda/runtime.h"

namespace quantscope::cuda {
namespace {

struct GpuThread {
  static constexpr int kPerBlock = 512;

  __device__ static int index() { return threadIdx.x; }
  __device__ static int block() { return blockIdx.x; }
  __device__ static int blocks() { return gridDim.x; }

  // All three are barriers.
  __device__ static void SyncBlock() { __syncthreads(); }
  __device__ static bool AnyInBlock(bool vote) { return __syncthreads_or(vote); }
  __device__ static void SyncGrid() { cooperative_groups::this_grid().sync(); }

  __device__ static void Min(uint32_t& target, uint32_t value) { atomicMin(&target, value); }
  __device__ static void Max(uint32_t& target, uint32_t value) { atomicMax(&target, value); }
  __device__ static void Add(uint32_t& target, uint32_t value) { atomicAdd(&target, value); }
  __device__ static void Add(uint64_t& target, uint64_t value) {
    atomicAdd(reinterpret_cast<unsigned long long*>(&target), value);
  }

  __device__ static void Load16Bytes(const void* from, uint32_t (&words)[4]) {
    const uint4 vector = __ldg(static_cast<const uint4*>(from));
    words[0] = vector.x;
    words[1] = vector.y;
    words[2] = vector.z;
    words[3] = vector.w;
  }

  __device__ static uint32_t WidenFloat16(uint16_t bits) {
    return __float_as_uint(__half2float(__ushort_as_half(bits)));
  }
};

// Two blocks share a multiprocessor, so that one loads while the other counts.
template <ElementType kType>
__global__ void __launch_bounds__(GpuThread::kPerBlock, 2)
    CountKernel(const void* values, int64_t count, Counters* counters) {
  extern __shared__ BlockCounters shared[];
  using Counter = BlockCounter<GpuThread, kType>;
  Counter({}, *shared, *counters)
      .Count(static_cast<const typename Counter::Element*>(values), count);
}

// What memset cannot do for a new Counters.
__global__ void EmptyExtentsKernel(Counters* counters) {
  counters->extents[threadIdx.x] = counters->grown[threadIdx.x] = binning::Extent{};
}

auto KernelFor(ElementType type) {
  if (type == ElementType::kFloat16) return CountKernel<ElementType::kFloat16>;
  if (type == ElementType::kBFloat16) return CountKernel<ElementType::kBFloat16>;
  return CountKernel<ElementType::kFloat32>;
}

// Grants each kernel its shared memory, and returns how many blocks of any of them fit at once.
int PrepareKernels() {
  int per_processor = INT32_MAX;
  for (const auto type : {ElementType::kFloat32, ElementType::kFloat16, ElementType::kBFloat16}) {
    Check(cudaFuncSetAttribute(KernelFor(type), cudaFuncAttributeMaxDynamicSharedMemorySize,
                               sizeof(BlockCounters)));
    int blocks = 0;
    Check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        &blocks, KernelFor(type), GpuThread::kPerBlock, sizeof(BlockCounters)));
    per_processor = std::min(per_processor, blocks);
  }
  int device = 0;
  int processors = 0;
  Check(cudaGetDevice(&device));
  Check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
  return per_processor * processors;
}

}  // namespace

DeviceHistogram::DeviceHistogram() : max_blocks_(PrepareKernels()) {
  Counters* counters = nullptr;
  Check(cudaMalloc(&counters, sizeof(Counters)));
  counters_.reset(counters);
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  last_add_.reset(event);
}

std::unique_ptr<DeviceHistogram> DeviceHistogram::CreateIfSupported() {
  try {
    return std::make_unique<DeviceHistogram>();
  } catch (const Error&) {
    return nullptr;
  }
}

void DeviceHistogram::Add(const void* values, size_t count, ElementType type, cudaStream_t stream) {
  if (!TryAdd(values, count, type, stream)) throw Error("CUDA: the histogram kernel was refused");
}

bool DeviceHistogram::TryAdd(const void* values, size_t count, ElementType type,
                             cudaStream_t stream) {
  if (!Reads(type)) throw Error("a histogram on a GPU takes float32, float16 or bfloat16");
  if (count == 0) return true;
  Counters* counters = counters_.get();
  Check(cudaStreamWaitEvent(stream, last_add_.get()));
  if (empty_) {
    Check(cudaMemsetAsync(counters, 0, sizeof(Counters), stream));
    EmptyExtentsKernel<<<1, 2, 0, stream>>>(counters);
    Check(cudaGetLastError());
  }

  constexpr size_t kMostPerLaunch = size_t{1} << 31;
  constexpr int64_t kTile = GpuThread::kPerBlock * kValuesPerThread;
  for (size_t done = 0; done < count; done += kMostPerLaunch) {
    const void* piece = static_cast<const char*>(values) + done * SizeOf(type);
    int64_t size = std::min(kMostPerLaunch, count - done);
    const int blocks = std::min<int64_t>(max_blocks_, (size + kTile - 1) / kTile);
    void* arguments[] = {&piece, &size, &counters};
    const cudaError_t status = cudaLaunchCooperativeKernel(
        KernelFor(type), blocks, GpuThread::kPerBlock, arguments, sizeof(BlockCounters), stream);
    if (status != cudaSuccess && done == 0) {
      cudaGetLastError();
      Check(cudaEventRecord(last_add_.get(), stream));  // The clearing may be under way.
      return false;
    }
    Check(status);
  }
  Check(cudaEventRecord(last_add_.get(), stream));
  empty_ = false;
  return true;
}

void DeviceHistogram::Wait() const { Check(cudaEventSynchronize(last_add_.get())); }

Histogram DeviceHistogram::Snapshot() const {
  if (empty_) return {};
  const auto copy = std::make_unique<Counters>();
  Wait();
  Check(cudaMemcpy(copy.get(), counters_.get(), sizeof(Counters), cudaMemcpyDefault));
  return ToHistogram(*copy);
}

// Their results are ignored: at exit the runtime may be gone already.
void DeviceHistogram::Release::operator()(Counters* counters) const { cudaFree(counters); }
void DeviceHistogram::Release::operator()(cudaEvent_t event) const { cudaEventDestroy(event); }

}  // namespace quantscope::cuda
