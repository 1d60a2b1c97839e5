// A histogram whose counts stay on a GPU. A snapshot has the same bytes as a Histogram of the same
// values. It needs compute capability 8.0 or later, and failures throw Error.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

#include "quant/element_type.h"
#include "quant/histogram.h"

namespace quantscope::cuda {

struct Counters;

// Like Histogram, it is for one host thread at a time.
class DeviceHistogram {
 public:
  static bool Reads(ElementType type) {
    return type == ElementType::kFloat32 || type == ElementType::kFloat16 ||
           type == ElementType::kBFloat16;
  }

  // Takes 128 KB on the current device, which must be the current one in every Add.
  DeviceHistogram();
  // Null where that would throw: on an older GPU or driver, or with no memory left.
  static std::unique_ptr<DeviceHistogram> CreateIfSupported();

  // Only enqueues work. If the last Add used another stream, this one waits for it on the device.
  void Add(const void* values, size_t count, ElementType type, cudaStream_t stream);

  // Returns false, having counted nothing, if the device refuses the kernel.
  bool TryAdd(const void* values, size_t count, ElementType type, cudaStream_t stream);

  // Both wait for every Add so far.
  void Wait() const;
  Histogram Snapshot() const;

  bool empty() const { return empty_; }
  void Clear() { empty_ = true; }

 private:
  struct Release {
    void operator()(Counters* counters) const;
    void operator()(cudaEvent_t event) const;
  };

  std::unique_ptr<Counters, Release> counters_;
  std::unique_ptr<CUevent_st, Release> last_add_;
  int max_blocks_ = 0;  // As many as are resident at once, which a barrier of the grid needs.
  bool empty_ = true;   // The next Add clears the counters first.
};

}  // namespace quantscope::cuda
