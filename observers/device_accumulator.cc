#include "observers/device_accumulator.h"

namespace quantscope {

std::unique_ptr<DeviceAccumulator> MakeDeviceAccumulator(const caffe2::Tensor& /*tensor*/) {
  return nullptr;
}

}  // namespace quantscope
