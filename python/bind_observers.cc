#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "observers/dnnlowp_settings.h"
#include "observers/observers.h"
#include "observers/saver.h"
#include "python/bind.h"
#include "python/bind_caffe2.h"
#include "quant/fail.h"
#include "quant/linear_bins.h"
#include "quant/log.h"

namespace py = pybind11;
using py::operator""_a;

namespace quantscope {
namespace {

using Released = py::call_guard<py::gil_scoped_release>;

// Caffe2's Python extension does not export its current workspace, but hands it to any operator.
// This one has no inputs or outputs, so it changes nothing that another thread may be reading.
class NoteWorkspaceOp final : public caffe2::Operator<caffe2::CPUContext> {
 public:
  static inline thread_local caffe2::Workspace* noted = nullptr;

  NoteWorkspaceOp(const caffe2::OperatorDef& def, caffe2::Workspace* workspace)
      : Operator(def, workspace) {
    noted = workspace;
  }
  bool RunOnDevice() override { return true; }
};

caffe2::NetBase& FindNet(const std::string& name) {
  caffe2::OperatorDef note;
  note.set_type("QuantscopeNoteWorkspace");
  py::module_::import("caffe2.python.workspace")
      .attr("RunOperatorOnce")(py::bytes(note.SerializeAsString()));
  caffe2::NetBase* net = std::exchange(NoteWorkspaceOp::noted, nullptr)->GetNet(name);
  if (net == nullptr) Fail("Can't find net {}", name);
  return *net;
}

void BindObservation(py::module_& module) {
  py::enum_<Statistic>(module, "Statistic")
      .value("histogram", Statistic::kHistogram)
      .value("min_max", Statistic::kMinMax)
      .value("column_max", Statistic::kColumnMax);

  using Names = std::vector<std::string>;
  const ObserverOptions usual;
  py::class_<Observation>(module, "Observation")
      .def(py::init([](std::optional<std::filesystem::path> path, Statistic statistic,
                       int dump_freq, int nbins, std::string delimiter, Names include,
                       Names exclude, std::optional<Names> inputs, int every_nth_run,
                       std::optional<int> channel_axis, std::string op_filter, bool mul_nets,
                       double refresh_seconds) {
             return Observation({std::move(path).value_or(""),
                                 statistic,
                                 dump_freq,
                                 {nbins, std::move(delimiter)},
                                 std::move(include),
                                 std::move(exclude),
                                 std::move(inputs),
                                 every_nth_run,
                                 channel_axis,
                                 std::move(op_filter),
                                 mul_nets,
                                 refresh_seconds});
           }),
           "path"_a, py::kw_only(), "statistic"_a = usual.statistic,
           "dump_freq"_a = usual.dump_freq, "nbins"_a = usual.text.nbins,
           "delimiter"_a = usual.text.delimiter, "include"_a = Names(), "exclude"_a = Names(),
           "inputs"_a = py::none(), "every_nth_run"_a = usual.every_nth_run,
           "channel_axis"_a = py::none(), "op_filter"_a = "", "mul_nets"_a = false,
           "refresh_seconds"_a = usual.refresh_seconds)
      .def("attach", [](Observation& self, const std::string& net) { self.Attach(FindNet(net)); })
      .def("check_names",
           [](const Observation& self, const std::string& net) { self.CheckNames(ParseNet(net)); })
      .def(
          "attach_to_new_nets",
          [](Observation& self, std::optional<std::string> name) {
            self.AttachToNewNets([name = std::move(name)](const caffe2::NetBase& net) {
              return !name || net.Name() == *name;
            });
          },
          "name"_a = py::none())
      .def("snapshot", &Observation::Snapshot, Released())
      .def("snapshots", &Observation::Snapshots, Released())
      .def("dump", py::overload_cast<>(&Observation::WriteDump, py::const_), Released())
      .def("dump",
           py::overload_cast<const std::filesystem::path&>(&Observation::WriteDump, py::const_),
           Released())
      .def("reset", &Observation::Reset, Released())
      .def("last_error", &Observation::last_error)
      .def("detach", &Observation::Detach, Released());
}

void BindRegistration(py::module_& module) {
  using Path = std::filesystem::path;
  module.def("register_params", [](const std::string& net, const Path& dump, bool is_weight,
                                   const std::string& qparams) {
    RegisterParams(FindNet(net), ReadDump(dump), {.is_weight = is_weight, .qparams_path = qparams});
  });
  module.def("register_params_on_new_nets",
             [](const Path& dump, bool is_weight, const std::string& qparams) {
               RegisterParamsOnNewNets(dump, {.is_weight = is_weight, .qparams_path = qparams});
             });
  module.def("with_params", [](const std::string& net, const Path& dump) {
    return py::bytes(WithParams(ParseNet(net), ReadDump(dump)).SerializeAsString());
  });
  module.def("choose_for_weights", [](SharedHistogram& weights) {
    return Choose(weights.Copy(), DnnlowpSettings({}, /*is_weight=*/true));
  });
  module.def("choose_from_bins",
             [](float min, float max, std::vector<uint64_t> counts, bool symmetric, int bits,
                const std::string& kind, double p99_threshold) {
               const Grid grid{bits, symmetric, DnnlowpSettings({}, false).grid.power_of_two};
               const ChooseOptions options = SettingsFor(kind, grid, p99_threshold);
               // With no counts to go by, the range itself is all there is to cover.
               if (std::ranges::count(counts, 0) == std::ssize(counts))
                 return ParamsForRange(min, max, grid);
               return Choose(FromLinearBins({min, max, std::move(counts)}), options);
             });
}

}  // namespace

void BindObservers(py::module_& module) {
  BindObservation(module);
  BindRegistration(module);
  module.def("clear_hooks", ClearNetHooks);
  module.def("save_before_immediate_exit", SaveBeforeImmediateExit, Released());
  module.def("warn", LogWarning);
}

}  // namespace quantscope

namespace caffe2 {
REGISTER_CPU_OPERATOR(QuantscopeNoteWorkspace, quantscope::NoteWorkspaceOp);
OPERATOR_SCHEMA(QuantscopeNoteWorkspace).NumInputs(0).NumOutputs(0).Private();
}  // namespace caffe2
