// The extension module `_cuda`, through which quantscope.torch counts tensors on their GPU.

#include <bit>

#include "python/bind.h"
#include "quant/cuda/device_histogram.h"

#ifdef QUANTSCOPE_CAFFE2
#include "observers/device_lock.h"
#endif

namespace py = pybind11;
using quantscope::cuda::DeviceHistogram;

namespace {

// Caffe2 may be running nets in this process too.
std::unique_lock<std::mutex> LockForCaffe2() {
#ifdef QUANTSCOPE_CAFFE2
  return quantscope::LockDeviceMemory();
#else
  return {};
#endif
}

std::shared_ptr<DeviceHistogram> CreateIfSupported() {
  auto lock = LockForCaffe2();
  std::unique_ptr<DeviceHistogram> created = DeviceHistogram::CreateIfSupported();
  lock = {};
  if (!created) return nullptr;
  return {created.release(), [](const DeviceHistogram* histogram) {
            const auto lock = LockForCaffe2();
            delete histogram;
          }};
}

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  using quantscope::ElementType;
  py::module_::import("quantscope._core");
  py::enum_<ElementType>(module, "ElementType")
      .value("float32", ElementType::kFloat32)
      .value("float16", ElementType::kFloat16)
      .value("bfloat16", ElementType::kBFloat16);
  py::class_<DeviceHistogram, std::shared_ptr<DeviceHistogram>>(module, "DeviceHistogram")
      .def_static("create_if_supported", CreateIfSupported)
      .def("try_add",
           [](DeviceHistogram& self, uintptr_t address, size_t count, ElementType type,
              uintptr_t stream) {
             return self.TryAdd(std::bit_cast<const void*>(address), count, type,
                                std::bit_cast<cudaStream_t>(stream));
           })
      .def("drain", [](DeviceHistogram& self) {
        auto counts = std::make_unique<quantscope::SharedHistogram>(self.Snapshot());
        self.Clear();
        return counts;
      });
}
