#include <fmt/format.h>
#include <pybind11/operators.h>

#include "python/bind.h"
#include "quant/error.h"
#include "quant/log.h"
#include "quant/params.h"

namespace py = pybind11;
using py::operator""_a;

namespace quantscope {

void BindParams(py::module_& module) {
  py::class_<QuantParams>(module, "QuantParams",
                          "real = scale * (level - zero_point), for levels 0 .. 2**bits - 1.")
      .def(py::init([](float scale, int zero_point, int precision) {
             if (precision < 1 || precision > 30) throw Error("precision must be from 1 to 30");
             return QuantParams{scale, zero_point, precision};
           }),
           "scale"_a, "zero_point"_a, "precision"_a = 8)
      .def_readonly("scale", &QuantParams::scale)
      .def_readonly("zero_point", &QuantParams::zero_point)
      .def_readonly("bits", &QuantParams::bits)
      .def_readonly("precision", &QuantParams::bits)
      .def_property_readonly("min", &QuantParams::min)
      .def_property_readonly("max", &QuantParams::max)
      .def(py::self == py::self)  // NOLINT(misc-redundant-expression)
      .def("__reduce__",
           [](const QuantParams& p) {
             return py::make_tuple(py::type::of<QuantParams>(),
                                   py::make_tuple(p.scale, p.zero_point, p.bits));
           })
      .def("__repr__", [](const QuantParams& p) {
        return fmt::format("QuantParams(scale={}, zero_point={}, precision={})", p.scale,
                           p.zero_point, p.bits);
      });
}

}  // namespace quantscope

PYBIND11_MODULE(_core, module) {
  quantscope::LogToStderr();
  // Bad input is a ValueError in Python, and a RuntimeError in Caffe2.
  static const py::handle error_type =
      py::exception<quantscope::Error>(
          module, "Error",
          py::make_tuple(py::handle(PyExc_ValueError), py::handle(PyExc_RuntimeError)))
          .release();
  py::register_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const quantscope::Error& error) {
      py::set_error(error_type, py::bytes(error.what()).attr("decode")("utf-8", "replace"));
    }
  });
  module.attr("__version__") = QUANTSCOPE_VERSION;
  quantscope::BindParams(module);
  quantscope::BindHistogram(module);
  quantscope::BindDump(module);
  quantscope::BindDrift(module);
}
