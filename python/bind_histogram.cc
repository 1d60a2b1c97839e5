#include <fmt/format.h>

#include "python/arrays.h"
#include "python/bind.h"
#include "python/choose_arguments.h"
#include "quant/json_format.h"

namespace py = pybind11;
using py::operator""_a;

namespace quantscope {
namespace {

// Values in memory that someone else owns, and keeps for as long as `array` lives.
struct Borrowed {
  py::array array;
  TensorView view;
};

Borrowed Borrow(py::object values) {
  bool is_bfloat16 = false;
  if (!py::isinstance<py::array>(values) && py::hasattr(values, "detach")) {  // A PyTorch tensor.
    const py::module_ torch = py::module_::import("torch");
    values = values.attr("detach")();
    is_bfloat16 = torch.attr("bfloat16").is(values.attr("dtype"));  // NumPy lacks the type.
    values = (is_bfloat16 ? values.attr("view")(torch.attr("int16")) : values).attr("numpy")();
  }
  py::array array = AsNativeArray(values);
  TensorView view = ViewOf(array);
  if (is_bfloat16) view.type = ElementType::kBFloat16;
  return {std::move(array), std::move(view)};
}

bool IsMasked(const py::object& values) {
  return py::isinstance<py::array>(values) && py::hasattr(values, "compressed");
}

void Add(SharedHistogram& self, const py::object& values) {
  const auto [array, view] = Borrow(IsMasked(values) ? values.attr("compressed")() : values);
  // Getting the GIL back can take far longer than counting a small array.
  std::optional<py::gil_scoped_release> released;
  if (array.size() > 8192) released.emplace();
  self.With([&](Histogram& histogram) { AddTensor(view, histogram); });
}

void Merge(SharedHistogram& self, SharedHistogram& other) {
  const Histogram copy = other.Copy();
  self.With([&](Histogram& histogram) { histogram.Merge(copy); });
}

std::vector<std::unique_ptr<SharedHistogram>> PerChannel(const py::object& values, int axis) {
  if (IsMasked(values)) throw py::type_error("add a masked array one channel at a time");
  const auto [array, view] = Borrow(values);
  const py::gil_scoped_release released;
  std::vector<Histogram> channels;
  AddChannels(view, axis, channels);
  std::vector<std::unique_ptr<SharedHistogram>> shared;
  shared.reserve(channels.size());
  for (Histogram& channel : channels) {
    shared.push_back(std::make_unique<SharedHistogram>(std::move(channel)));
  }
  return shared;
}

template <auto kGetter>
auto Get(SharedHistogram& self) {
  return self.With(std::mem_fn(kGetter));
}

}  // namespace

void BindHistogram(py::module_& module) {
  py::class_<Distortion>(module, "Distortion", "The error of rounding and clipping.")
      .def_readonly("mean_squared_error", &Distortion::mean_squared_error)
      .def_readonly("clipped_share", &Distortion::clipped_share)
      .def_property_readonly("sqnr_db", &Distortion::sqnr_db);
  py::class_<SharedHistogram> histogram(
      module, "Histogram",
      "A dynamic histogram whose state depends only on the values added, not on their order.");
  histogram.def(py::init<>())
      .def(py::init([](const std::string& saved) {
             return std::make_unique<SharedHistogram>(ParseHistogram(saved));
           }),
           "saved"_a, "Restores what to_bytes gave.")
      .def_static("per_channel", PerChannel, "values"_a, "axis"_a,
                  "A histogram for each index along the axis.")
      .def(
          "add", Add, "values"_a,
          "Counts an array or CPU tensor of any shape, layout and number type, without copying it.")
      .def("merge", Merge, "other"_a, "Adds the other's values exactly.")
      .def(
          "__add__",
          [](SharedHistogram& a, SharedHistogram& b) {
            auto sum = std::make_unique<SharedHistogram>(a.Copy());
            Merge(*sum, b);
            return sum;
          },
          py::is_operator())
      .def(
          "__eq__", [](SharedHistogram& a, SharedHistogram& b) { return a.Copy() == b.Copy(); },
          py::is_operator())
      .def_property_readonly("count", Get<&Histogram::count>, "How many finite values there are.")
      .def_property_readonly("min", Get<&Histogram::min>, "Of the finite values; inf with none.")
      .def_property_readonly("max", Get<&Histogram::max>, "Of the finite values; -inf with none.")
      .def_property_readonly("zero_count", Get<&Histogram::zero_count>)
      .def_property_readonly("nan_count", Get<&Histogram::nan_count>)
      .def_property_readonly("inf_count", Get<&Histogram::inf_count>)
      .def(
          "quantile", [](SharedHistogram& self, double q) { return self.Copy().Quantile(q); },
          "q"_a)
      .def(
          "cdf", [](SharedHistogram& self, double value) { return self.Copy().Cdf(value); },
          "value"_a, "The share of the finite values that are at most this.")
      .def(
          "error",
          [](SharedHistogram& self, const QuantParams& params) {
            return MeasureDistortion(self.Copy(), params);
          },
          "params"_a, "What quantizing the finite values with these parameters costs.")
      .def("to_bytes", [](SharedHistogram& self) { return py::bytes(self.With(FormatHistogram)); })
      .def("__reduce__",
           [](const py::object& self) {
             return py::make_tuple(py::type::of(self), py::make_tuple(self.attr("to_bytes")()));
           })
      .def("__sizeof__", Get<&Histogram::MemoryBytes>)
      .def("__repr__", [](SharedHistogram& self) {
        return self.With([](const Histogram& h) {
          return fmt::format("<Histogram of {} values in [{:g}, {:g}], {} NaN, {} inf>", h.count(),
                             h.min(), h.max(), h.nan_count(), h.inf_count());
        });
      });
  DefineWithChooser<SharedHistogram&>(
      histogram, "choose",
      "Quantization parameters by l2 (the default), min_max, l1, kl or percentile.",
      [](SharedHistogram& self, const ChooseOptions& options) {
        const py::gil_scoped_release released;
        return self.With([&](const Histogram& counted) { return Choose(counted, options); });
      });
}

}  // namespace quantscope
