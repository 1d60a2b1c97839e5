// The extension module `_calibration`: the offline job, which needs no Caffe2.

#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "calibrate/calibration.h"
#include "calibrate/report/report.h"
#include "convert/parallel.h"
#include "python/arrays.h"

#ifdef QUANTSCOPE_ONNX
#include "calibrate/onnx_subject.h"
#endif

namespace py = pybind11;
using py::operator""_a;

namespace quantscope {
namespace {

// A copy, because a generator may reuse its array.
Tensor ToTensor(const py::object& values) {
  const auto array = py::array::ensure(AsNativeArray(values), py::array::c_style);
  const DataType type =
      array.dtype().kind() == 'b' ? DataType::kBool : ToDataType(ElementTypeOf(array.dtype()));
  return Tensor::CopyOf(type, {array.shape(), array.shape() + array.ndim()}, array.data());
}

std::optional<Batch> NextBatch(const py::iterator& batches, const Subject& subject) {
  const py::gil_scoped_acquire gil;
  for (;;) {
    const auto item = py::reinterpret_steal<py::object>(PyIter_Next(batches.ptr()));
    if (!item && PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (!item) return std::nullopt;
    Batch batch;
    if (py::hasattr(item, "keys")) {
      for (const py::handle key : item.attr("keys")()) {
        // What is not for the net need not be an array of numbers.
        const auto name = py::str(key).cast<std::string>();
        batch[name] = subject.Takes(name) ? ToTensor(item[key]) : Tensor::Zeros({});
      }
    } else if (py::isinstance<py::tuple>(item) || py::isinstance<py::list>(item)) {
      throw py::type_error(
          "a batch is a dict of arrays by input name, or one array; leave labels out");
    } else {
      batch[subject.OnlyInput()] = ToTensor(item);
    }
    if (!batch.empty() && SampleCount(batch) > 0) return batch;
  }
}

void CheckSignals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

py::tuple RunJob(const Subject& subject, const py::iterator& batches,
                 const std::optional<py::iterator>& test_data, CalibrationOptions options) {
  if (test_data) options.test_data = [&] { return NextBatch(*test_data, subject); };
  Calibration result = [&] {
    const py::gil_scoped_release released;
    const InterruptCheck interrupts(CheckSignals);
    return Calibrate(subject, [&] { return NextBatch(batches, subject); }, options);
  }();
  py::dict files;
  for (const auto& [name, bytes] : result.nets) files[py::str(name)] = py::bytes(bytes);
  py::dict figures;
  if (const std::optional<ConversionSummary>& summary = result.summary) {
    figures = py::dict(
        "sqnr_db"_a = summary->sqnr_db, "top1_agreement"_a = summary->top1_agreement,
        "speedup"_a = summary->float_seconds / summary->int8_seconds,
        "summary"_a = py::bytes(FormatSummary(*summary)).attr("decode")("utf-8", "replace"));
  }
  return py::make_tuple(std::move(result.histograms), py::bytes(result.report), files, figures);
}

using Path = std::filesystem::path;

CalibrationOptions MakeOptions(const std::optional<Path>& output_dir, std::vector<Path> net_files,
                               const std::optional<std::string>& method,
                               std::optional<double> percentile, int bits, bool symmetric,
                               bool power_of_two, bool int8, std::optional<double> min_sqnr,
                               std::vector<std::string> float_layers,
                               decltype(Int8Options::ranges) ranges, bool vnni_only,
                               const std::optional<Path>& histograms,
                               const std::optional<std::string>& shard) {
  const ChooseOptions choose =
      ChooseOptions::Parse(method, percentile, {bits, symmetric, power_of_two});
  const Int8Options conversion{
      .method = method || percentile ? std::optional(choose.method) : std::nullopt,
      .percentile = choose.percentile,
      .min_sqnr = min_sqnr,
      .vnni_only = vnni_only,
      .symmetric = symmetric,
      .float_layers = std::move(float_layers),
      .ranges = std::move(ranges)};
  return {.output_dir = output_dir.value_or(""),
          .choose = choose,
          .int8 = int8 ? std::optional(conversion) : std::nullopt,
          .shard = shard ? std::optional(Shard::Parse(*shard)) : std::nullopt,
          .histograms = histograms.value_or(""),
          .net_files = std::move(net_files)};
}

}  // namespace
}  // namespace quantscope

PYBIND11_MODULE(_calibration, module) {
  py::module_::import("quantscope._core");  // For its classes and its Error.
  const py::class_<quantscope::Subject> subject(module, "Subject");
  py::class_<quantscope::CalibrationOptions>(module, "Options")
      .def(py::init(&quantscope::MakeOptions), "output_dir"_a, "net_files"_a, "method"_a,
           "percentile"_a, "bits"_a, "symmetric"_a, "power_of_two"_a, "int8"_a, "min_sqnr"_a,
           "float_layers"_a, "ranges"_a, "vnni_only"_a, "histograms"_a, "shard"_a);
  module.def("calibrate", &quantscope::RunJob);
#ifdef QUANTSCOPE_ONNX
  namespace onnx = quantscope::convert::onnx;
  module.def("onnx_subject", [](const py::bytes& bytes) {
    return quantscope::OnnxSubject(onnx::ParseModel(std::string_view(bytes)));
  });
  module.def("onnx_subject", [](const std::filesystem::path& path) {
    return quantscope::OnnxSubject(onnx::ReadModel(path));
  });
#endif
}
