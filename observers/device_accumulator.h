// Counts a tensor on the device that holds it.
#pragma once

#include <memory>

#include "caffe2/core/operator.h"
#include "quant/histogram.h"

namespace quantscope {

class DeviceAccumulator {
 public:
  virtual ~DeviceAccumulator() = default;

  // Called right after `op` queued its work. Returns false if the tensor must go to the host.
  virtual bool Add(const caffe2::Tensor& tensor, ElementType type, caffe2::OperatorBase& op) = 0;

  // Returns once the device has read every tensor that was added.
  virtual void Wait() = 0;

  // Waits for the device and adds its counts to `histogram`, then starts again from none.
  virtual void DrainInto(Histogram& histogram) = 0;
};

// Null where our kernels are not built or cannot run on that device. The tensor then goes to the
// host.
std::unique_ptr<DeviceAccumulator> MakeDeviceAccumulator(const caffe2::Tensor& tensor);

}  // namespace quantscope
