// The extension module `_cuda`, through which quantscope.torch counts tensors on their GPU.

#include <bit>

#include "python/bind.h"
#include "quant/cuda/device_histogram.h"

namespace py = pybind11;

PYBIND11_MODULE(_cuda, module) {
  using quantscope::ElementType;
  using quantscope::cuda::DeviceHistogram;
  py::module_::import("quantscope._core");
  py::enum_<ElementType>(module, "ElementType")
      .value("float32", ElementType::kFloat32)
      .value("float16", ElementType::kFloat16)
      .value("bfloat16", ElementType::kBFloat16);
  py::class_<DeviceHistogram>(module, "DeviceHistogram")
      .def_static("create_if_supported", DeviceHistogram::CreateIfSupported)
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
