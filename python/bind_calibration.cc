#include <pybind11/stl/filesystem.h>

#include <cstring>

#include "calibrate/calibration.h"
#include "calibrate/report.h"
#include "observers/element_types.h"
#include "python/arrays.h"
#include "python/bind_caffe2.h"
#include "python/choose_arguments.h"
#include "quant/fail.h"

namespace py = pybind11;

namespace quantscope {
namespace {

// A copy, because a generator may reuse its array.
caffe2::Tensor ToTensor(const std::string& name, const py::object& values) {
  const auto array = py::array::ensure(AsNativeArray(values), py::array::c_style);
  const std::optional<caffe2::TypeMeta> type = array.dtype().kind() == 'b'
                                                   ? caffe2::TypeMeta::Make<bool>()
                                                   : TypeMetaOf(ElementTypeOf(array.dtype()));
  if (!type) Fail("input '{}': Caffe2 has no unsigned tensors of 32 or 64 bits", name);
  caffe2::Tensor tensor(std::vector<int64_t>(array.shape(), array.shape() + array.ndim()),
                        caffe2::CPU);
  void* data = tensor.raw_mutable_data(*type);
  if (array.size() != 0) std::memcpy(data, array.data(), array.nbytes());
  return tensor;
}

std::optional<Batch> NextBatch(const py::iterator& batches, const Model& model) {
  const py::gil_scoped_acquire gil;
  for (;;) {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    const auto item = py::reinterpret_steal<py::object>(PyIter_Next(batches.ptr()));
    if (!item && PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (!item) return std::nullopt;
    Batch batch;
    if (py::hasattr(item, "keys")) {
      for (const py::handle key : item.attr("keys")()) {
        const auto name = py::str(key).cast<std::string>();
        batch.emplace(name, ToTensor(name, item[key]));
      }
    } else if (py::isinstance<py::tuple>(item) || py::isinstance<py::list>(item)) {
      throw py::type_error(
          "a batch is a dict of arrays by input name, or one array; leave labels out");
    } else {
      const std::string name = OnlyInputOf(model);
      batch.emplace(name, ToTensor(name, item));
    }
    const auto empty = [](const auto& input) { return input.second.numel() == 0; };
    if (!std::ranges::all_of(batch, empty)) return batch;
  }
}

void BindOptions(py::module_& module) {
  py::class_<Int8Options>(module, "Int8Options")
      .def(py::init([](const std::optional<std::string>& method, std::optional<double> percentile,
                       bool vnni_only, std::vector<std::string> float_layers,
                       decltype(Int8Options::ranges) ranges) {
        const ChooseOptions choose = ChooseOptions::Parse(method, percentile);
        return Int8Options{method || percentile ? std::optional(choose.method) : std::nullopt,
                           choose.percentile, vnni_only, std::move(float_layers),
                           std::move(ranges)};
      }));
  py::class_<CalibrationOptions> options(module, "CalibrationOptions");
  options.def(py::init([](const std::optional<std::filesystem::path>& output_dir,
                          const std::optional<std::filesystem::path>& histograms,
                          const std::optional<std::string>& shard,
                          std::optional<Int8Options> int8) {
    return CalibrationOptions{.output_dir = output_dir.value_or(""),
                              .int8 = std::move(int8),
                              .shard = shard ? std::optional(Shard::Parse(*shard)) : std::nullopt,
                              .histograms = histograms.value_or("")};
  }));
  DefineWithChooser<CalibrationOptions&>(
      options, "choose", "",
      [](CalibrationOptions& self, const ChooseOptions& choose) { self.choose = choose; });
}

py::dict Describe(const Int8Conversion& conversion) {
  using py::operator""_a;
  const ConversionSummary& summary = conversion.summary;
  return py::dict("init_net"_a = py::bytes(conversion.model.init_net.SerializeAsString()),
                  "predict_net"_a = py::bytes(conversion.model.predict_net.SerializeAsString()),
                  "sqnr_db"_a = summary.sqnr_db, "top1_agreement"_a = summary.top1_agreement,
                  "speedup"_a = summary.float_seconds / summary.int8_seconds,
                  "summary"_a = FormatSummary(summary));
}

}  // namespace

void BindCalibration(py::module_& module) {
  BindOptions(module);
  module.def("read_net", [](const std::filesystem::path& path) {
    return py::bytes(ReadNet(path).SerializeAsString());
  });
  module.def("calibrate", [](const std::string& init_net, const std::string& predict_net,
                             const py::iterator& batches, const CalibrationOptions& options) {
    const Model model{ParseNet(init_net), ParseNet(predict_net)};
    Calibration result = [&] {
      const py::gil_scoped_release released;
      return Calibrate(model, [&] { return NextBatch(batches, model); }, options);
    }();
    return py::make_tuple(std::move(result.histograms), py::bytes(result.report),
                          result.int8 ? Describe(*result.int8) : py::dict());
  });
}

}  // namespace quantscope
