#include "observers/device_accumulator.h"

#include "observers/device_lock.h"

namespace quantscope {

std::unique_lock<std::mutex> LockDeviceMemory() { return {}; }

std::unique_ptr<DeviceAccumulator> MakeDeviceAccumulator(const caffe2::Tensor& /*tensor*/) {
  return nullptr;
}

}  // namespace quantscope
