// gpu_bench [FILE]: every kernel beside its peers. FILE holds the output of torch_peers.py.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <map>
#include <random>
#include <string>

#include "ops/binomial/cuda.h"
#include "ops/gemm/cuda.h"
#include "quant/cuda/device_histogram.h"
#include "tests/cuda/cub_peer.h"
#include "tests/cuda/device.h"

namespace quantscope::cuda {
namespace {

using Timings = std::map<std::string, double>;

// The best of several bursts, launches included. torch_peers.py times in the same way.
double Seconds(const std::function<void()>& enqueue) {
  constexpr int kCalls = 20;
  double best = INFINITY;
  for (int burst = 0; burst < 10; ++burst) {
    Check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) enqueue();
    Check(cudaDeviceSynchronize());
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::min(best, elapsed.count() / kCalls);
  }
  return best;
}

std::string Beside(double ours, const char* peer, double theirs) {
  return fmt::format("{} {:8.1f} us ({:5.2f}x)", peer, theirs * 1e6, theirs / ours);
}

std::string BesideTorch(double ours, const Timings& torch, const std::string& key) {
  return torch.contains(key) ? Beside(ours, "PyTorch", torch.at(key)) : "PyTorch not run";
}

double PeakBytesPerSecond() {
  int kilohertz = 0;
  int bits = 0;
  Check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, 0));
  Check(cudaDeviceGetAttribute(&bits, cudaDevAttrGlobalMemoryBusWidth, 0));
  return 2 * 1e3 * kilohertz * bits / 8;
}

void BenchmarkHistogram(const Queue& queue, const Timings& torch) {
  fmt::println("\nHistogram. Targets at 64M: 2x each peer, and 50% of peak memory bandwidth.");
  for (const int count : {1 << 26, 1 << 21, 1 << 16}) {
    std::vector<float> normals(count);
    std::mt19937 random(count);
    std::normal_distribution<float> normal;
    for (float& value : normals) value = normal(random);
    for (const auto& [name, floor, ceiling] : {std::tuple{"dense", -INFINITY, INFINITY},
                                               {"relu", 0, INFINITY},
                                               {"saturated", 0, 0.75F}}) {
      std::vector<float> host = normals;
      for (float& value : host) value = std::clamp(value, floor, ceiling);
      const auto [low, high] = std::ranges::minmax(host);
      const DeviceArray values(host);
      DeviceHistogram histogram;
      const auto add = [&] {
        histogram.Add(values.data(), count, ElementType::kFloat32, queue.stream);
      };
      const double first = Seconds([&] {
        histogram.Clear();
        add();
      });
      const double ours = Seconds(add);
      const auto cub = [&](int bins) {
        return Seconds(CubHistogram(values.data(), count, bins, low, high, queue.stream));
      };
      const std::string key = fmt::format("{}/{}", name, count);
      fmt::println("{:<20} {:8.1f} us ({:.1f} from empty), {:3.0f}% of peak, {}, {}, {}", key,
                   ours * 1e6, first * 1e6,
                   100 * sizeof(float) * count / ours / PeakBytesPerSecond(),
                   Beside(ours, "CUB/2048", cub(2048)), Beside(ours, "CUB/256", cub(256)),
                   BesideTorch(ours, torch, key));
    }
  }
}

void BenchmarkBinomial(const Queue& queue, const Timings& torch) {
  constexpr int kCount = 1 << 24;
  fmt::println("\nBinomial, {} samples with their inputs checked. Target: 2x.", kCount);
  const DeviceArray<int64_t> out(kCount);
  const DeviceArray<int> scratch(1);
  const auto run = [&](const std::string& key, const std::vector<float>& ns,
                       const std::vector<float>& ps) {
    const DeviceArray n(ns);
    const DeviceArray p(ps);
    const Broadcast broadcast(Dims{std::ssize(ns)}, Dims{kCount});
    const binomial::Problem problem{{n.data(), ElementType::kFloat32, broadcast},
                                    {p.data(), ElementType::kFloat32, broadcast},
                                    kCount};
    const double ours = Seconds([&] {
      if (!IsValidOnDevice(problem, scratch.data(), queue.stream)) throw Error("invalid pairs");
      SampleOnDevice(problem, {}, out.data(), queue.stream);
    });
    fmt::println("{:<20} {:8.1f} us, {}", key, ours * 1e6, BesideTorch(ours, torch, key));
  };
  for (const auto& [n, p] : {std::pair{1.0F, 0.9F}, {20, 0.2F}, {100, 0.3F}, {100'000, 0.4F}}) {
    run(fmt::format("n={},p={}", n, p), {n}, {p});
  }
  std::mt19937 random(kCount);
  std::vector<float> ns(kCount), ps(kCount);
  for (float& n : ns) n = static_cast<float>(1 + random() % 999);
  for (float& p : ps) p = std::uniform_real_distribution<float>()(random);
  run("pairs", ns, ps);
}

void BenchmarkGemm(const Queue& queue) {
  fmt::println("\nGuarded GEMM. Target: 0.98x.");
  for (const int side : {256, 1024, 4096}) {
    const Dims dims{side, side};
    const DeviceArray a(std::vector<float>(CountOf(dims), 0.5F));
    const DeviceArray<float> out(CountOf(dims));
    const gemm::Plan plan = gemm::PlanGemm(dims, dims);
    const float one = 1, zero = 0;
    const double bare = Seconds([&] {
      cublasSgemm(queue.cublas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, a.data(), side,
                  a.data(), side, &zero, out.data(), side);
    });
    const double ours = Seconds([&] {
      gemm::Run<float>(plan, {.a = a.data(), .b = a.data(), .out = out.data()},
                       gemm::CudaBackend(queue.cublas, queue.stream));
    });
    fmt::println("{:<20} {:8.1f} us, {}", fmt::format("{}^3", side), ours * 1e6,
                 Beside(ours, "cuBLAS", bare));
  }
}

void BenchmarkAll(const char* torch_file) {
  Timings torch;
  std::ifstream file(torch_file);
  for (std::string key; file >> key;) file >> torch[key];

  const Queue queue;
  BenchmarkHistogram(queue, torch);
  BenchmarkBinomial(queue, torch);
  BenchmarkGemm(queue);
}

}  // namespace
}  // namespace quantscope::cuda

int main(int argc, char** argv) { quantscope::cuda::BenchmarkAll(argc > 1 ? argv[1] : ""); }
