#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <variant>

#include "calibrate/drift/drift_report.h"
#include "python/bind.h"
#include "quant/dump_file.h"

namespace quantscope {
namespace {

namespace py = pybind11;
using DumpOrPath = std::variant<const Dump*, std::filesystem::path>;

// A tensor's figures in the window that is reported.
struct TensorFinding {
  TensorKey key;
  std::optional<QuantParams> params;
  RangeUse calibrated;
  RangeUse now;
  std::string change;
};

TensorFinding FindingOf(const Drift& drift, const TensorDrift& tensor) {
  return {tensor.reference.key, tensor.reference.params, tensor.calibrated,
          tensor.uses[drift.reported], std::string(NameOf(tensor.changes[drift.reported]))};
}

Dump Resolve(const DumpOrPath& given) {
  if (given.index() == 1) return ReadDump(std::get<1>(given));
  if (std::get<0>(given) == nullptr) throw py::type_error("expected a Dump or a path, not None");
  return *std::get<0>(given);
}

Drift MeasureGiven(const DumpOrPath& calibration,
                   const std::variant<DumpOrPath, std::vector<DumpOrPath>>& given) {
  std::vector<DumpOrPath> dumps =
      given.index() == 0 ? std::vector{std::get<0>(given)} : std::get<1>(given);
  std::vector<std::filesystem::path> paths;
  for (const DumpOrPath& dump : dumps) {
    if (dump.index() == 1) paths.push_back(std::get<1>(dump));
  }
  if (paths.size() == dumps.size()) std::ranges::copy(InOrderOfTime(paths), dumps.begin());
  const py::gil_scoped_release released;
  return MeasureDrift(calibration.index() == 0 ? Baseline(Resolve(calibration))
                                               : Baseline::Read(std::get<1>(calibration)),
                      dumps.size(), [&](size_t index) { return Resolve(dumps[index]); });
}

}  // namespace

void BindDrift(py::module_& module) {
  py::class_<RangeUse>(module, "RangeUse", "How a tensor's values use its deployed range.")
      .def_readonly("count", &RangeUse::count)
      .def_readonly("nan_count", &RangeUse::nans)
      .def_readonly("inf_count", &RangeUse::infinities)
      .def_readonly("clipped_share", &RangeUse::clipped_share)
      .def_readonly("sqnr_db", &RangeUse::sqnr_db)
      .def_readonly("levels", &RangeUse::levels)
      .def_readonly("low", &RangeUse::low)
      .def_readonly("high", &RangeUse::high)
      .def_readonly("mean", &RangeUse::mean)
      .def_readonly("deviation", &RangeUse::deviation);
  py::class_<TensorFinding>(module, "TensorDrift", "One tensor, now and at calibration.")
      .def_property_readonly("blob", [](const TensorFinding& t) { return t.key.blob; })
      .def_property_readonly("write", [](const TensorFinding& t) { return t.key.write; })
      .def_readonly("params", &TensorFinding::params, "None if it is held in float.")
      .def_readonly("calibrated", &TensorFinding::calibrated)
      .def_readonly("now", &TensorFinding::now)
      .def_readonly("change", &TensorFinding::change, "Such as 'grew'; empty if it has not moved.");
  py::class_<Drift>(module, "Drift", "Whether a deployed net's ranges still fit its data.")
      .def_property_readonly("fits", &Drift::fits)
      .def_property_readonly(
          "cause",
          [](const Drift& self) {
            return self.fits() ? std::nullopt : std::optional(FindingOf(self, *self.cause()));
          },
          "The first tensor in the net's order that has moved, or None.")
      .def_property_readonly("tensors",
                             [](const Drift& self) {
                               std::vector<TensorFinding> findings;
                               findings.reserve(self.tensors.size());
                               for (const TensorDrift& tensor : self.tensors)
                                 findings.push_back(FindingOf(self, tensor));
                               return findings;
                             })
      .def_readonly("warnings", &Drift::warnings)
      .def(
          "report", [](const Drift& self) { return py::bytes(FormatDriftPage(self)); },
          "The HTML page, in UTF-8.")
      .def("__str__", [](const Drift& self) {
        return py::bytes(FormatDriftText(self)).attr("decode")("utf-8", "replace");
      });
  module.def("drift", MeasureGiven, py::arg("calibration"), py::arg("dumps"),
             "Judges one or more dumps, each a Dump or a path, against a calibration's output "
             "folder or a dump.");
}

}  // namespace quantscope
