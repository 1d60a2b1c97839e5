#include <fmt/format.h>
#include <pybind11/stl/filesystem.h>

#include "calibrate/report/report.h"
#include "python/bind.h"
#include "python/choose_arguments.h"
#include "quant/dump_file.h"
#include "quant/json_format.h"

namespace py = pybind11;
using py::operator""_a;

namespace quantscope {
namespace {

using Released = py::call_guard<py::gil_scoped_release>;

// Stands for a net with one operator for each histogram.
Dump FromHistograms(const py::dict& histograms, std::string name) {
  Dump dump{.net_name = std::move(name), .fingerprint = "none"};
  for (const auto& [blob, histogram] : histograms) {
    dump.tensors.push_back({.key = {blob.cast<std::string>(), 1},
                            .op_index = static_cast<int>(dump.tensors.size()),
                            .op_type = "Tensor",
                            .histogram = histogram.cast<SharedHistogram&>().Copy()});
  }
  return dump;
}

const TensorRecord* LastWrite(const Dump& dump, const std::string& blob) {
  const auto found = std::find_if(dump.tensors.rbegin(), dump.tensors.rend(),
                                  [&](const TensorRecord& t) { return t.key.blob == blob; });
  return found == dump.tensors.rend() ? nullptr : &*found;
}

const TensorRecord& Tensor(const Dump& dump, const std::string& blob, std::optional<int> write) {
  const TensorRecord* tensor = write ? dump.Find({blob, *write}) : LastWrite(dump, blob);
  if (tensor == nullptr) throw py::key_error(Describe({blob, write.value_or(0)}));
  return *tensor;
}

std::unique_ptr<SharedHistogram> Shared(const Histogram& histogram) {
  return std::make_unique<SharedHistogram>(histogram);
}

void BindTensorRecord(py::module_& module) {
  py::class_<TensorRecord>(module, "TensorRecord", "One net input, or one write of a blob.")
      .def_property_readonly("blob", [](const TensorRecord& t) { return t.key.blob; })
      .def_property_readonly("write", [](const TensorRecord& t) { return t.key.write; })
      .def_readonly("op_index", &TensorRecord::op_index)
      .def_readonly("op_type", &TensorRecord::op_type)
      .def_readonly("output_index", &TensorRecord::output_index)
      .def_property_readonly(
          "params",
          [](const TensorRecord& t) {
            return t.int8 && !t.int8->varies ? std::optional(t.int8->params) : std::nullopt;
          },
          "Those of an int8 tensor, unless they changed from run to run.")
      .def_property_readonly("histogram", [](const TensorRecord& t) { return Shared(t.histogram); })
      .def_property_readonly("channels",
                             [](const TensorRecord& t) {
                               py::list channels;
                               for (const Histogram& one : t.channels) channels.append(Shared(one));
                               return channels;
                             })
      .def("__repr__",
           [](const TensorRecord& t) { return fmt::format("<TensorRecord {}>", Describe(t.key)); });
}

}  // namespace

// A Dump never changes once Python has it, so none of this needs a lock.
void BindDump(py::module_& module) {
  BindTensorRecord(module);
  py::class_<Dump> dump(module, "Dump", "The histograms of one net.");
  dump.def(py::init(&FromHistograms), "histograms"_a, "name"_a = "")
      .def_readonly("net_name", &Dump::net_name)
      .def_readonly("fingerprint", &Dump::fingerprint)
      .def_readonly("runs", &Dump::runs)
      .def_readonly("tensors", &Dump::tensors)
      .def_property_readonly("warnings", &Dump::Warnings)
      .def_property_readonly(
          "missing_shards", [](const Dump& self) { return self.run_set.MissingShards(); },
          "Which shards of its data set it lacks, in words; empty if it lacks none.")
      .def("tensor", Tensor, "blob"_a, "write"_a = py::none(),
           py::return_value_policy::reference_internal, "By default, the blob's last write.")
      .def("__getitem__",
           [](const Dump& self, const std::string& blob) {
             return Shared(Tensor(self, blob, std::nullopt).histogram);
           })
      .def("__contains__", [](const Dump& self,
                              const std::string& blob) { return LastWrite(self, blob) != nullptr; })
      .def("__iter__",
           [](const Dump& self) {
             py::dict blobs;
             for (const TensorRecord& t : self.tensors) blobs[py::str(t.key.blob)] = py::none();
             return py::iter(blobs);
           })
      .def(
          "__add__",
          [](Dump sum, const Dump& other) {
            sum.Merge(other);
            return sum;
          },
          py::is_operator(), Released())
      .def(
          "write",
          [](const Dump& self, const std::filesystem::path& path, int nbins,
             std::string delimiter) { WriteDump(self, path, {nbins, std::move(delimiter)}); },
          "path"_a, "nbins"_a = 2048, "delimiter"_a = " ", Released(),
          "Atomically; as JSON if the name ends in .json, and otherwise as text.")
      .def(py::pickle([](const Dump& self) { return py::bytes(FormatJson(self)); },
                      [](const py::bytes& saved) { return ParseJson(saved, "pickle"); }));
  DefineWithChooser<const Dump&>(dump, "choose", "Parameters for each of `tensors`, in order.",
                                 [](const Dump& self, const ChooseOptions& options) {
                                   const py::gil_scoped_release released;
                                   return ChooseAll(self, options);
                                 });
  DefineWithChooser<const Dump&>(dump, "report", "The HTML report, in UTF-8.",
                                 [](const Dump& self, const ChooseOptions& options) {
                                   return py::bytes(FormatReport(self, options));
                                 });
  module.def("read_dump", ReadDump, "path"_a, Released(),
             "Reads a JSON, histogram or min-max file.");
}

}  // namespace quantscope
