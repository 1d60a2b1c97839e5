#include "calibrate/int8/compare.h"

#include "calibrate/int8/aten.h"

namespace quantscope::int8 {
namespace {

bool Comparable(const at::Tensor& expected, const at::Tensor& actual) {
  return expected.defined() && actual.defined() && expected.sizes() == actual.sizes();
}

struct Powers {
  double signal = 0;
  double noise = 0;

  void Add(const at::Tensor& expected, const at::Tensor& actual) {
    if (!expected.is_floating_point()) {
      signal += expected.numel();
      noise += expected.ne(actual).sum().item<double>();
      return;
    }
    const at::Tensor floats = at::stack({expected, actual}).to(at::kFloat);
    const float* wanted = floats.data_ptr<float>();
    const float* got = wanted + expected.numel();
    for (int64_t i = 0, size = expected.numel(); i < size; ++i) {
      if (!std::isfinite(wanted[i])) continue;
      signal += double{wanted[i]} * wanted[i];
      noise += (double{got[i]} - wanted[i]) * (double{got[i]} - wanted[i]);
    }
  }

  double Decibels() const {
    if (noise == 0) return kExactDecibels;
    if (!std::isfinite(noise)) return -kExactDecibels;
    return std::clamp(10 * std::log10(signal / noise), -kExactDecibels, kExactDecibels);
  }
};

std::optional<double> Top1Agreement(std::span<const Outputs> expected,
                                    std::span<const Outputs> actual) {
  double samples = 0;
  double agreed = 0;
  for (size_t batch = 0; batch < expected.size(); ++batch) {
    const at::Tensor& scores = expected[batch][0];
    if (!Comparable(scores, actual[batch][0]) || !scores.is_floating_point() || scores.dim() < 2 ||
        scores.size(1) < 2 || scores.numel() != scores.size(0) * scores.size(1)) {
      return std::nullopt;
    }
    samples += scores.size(0);
    agreed += scores.argmax(1).eq(actual[batch][0].argmax(1)).sum().item<double>();
  }
  return samples > 0 ? std::optional(agreed / samples) : std::nullopt;
}

}  // namespace

Comparison Compare(std::span<const Outputs> expected, std::span<const Outputs> actual) {
  Comparison comparison{.top1_agreement = Top1Agreement(expected, actual)};
  const auto is_float = [](const at::Tensor& output) {
    return output.defined() && output.is_floating_point();
  };
  const bool has_floats = std::ranges::any_of(expected[0], is_float);
  for (size_t output = 0; output < expected[0].size(); ++output) {
    if (!expected[0][output].defined() || (has_floats && !is_float(expected[0][output]))) continue;
    Powers powers;
    for (size_t batch = 0; batch < expected.size(); ++batch) {
      if (Comparable(expected[batch][output], actual[batch][output])) {
        powers.Add(expected[batch][output], actual[batch][output]);
      } else {
        comparison.skipped = true;
      }
    }
    if (powers.Decibels() < comparison.sqnr_db) {
      comparison.sqnr_db = powers.Decibels();
      comparison.worst_output = output;
    }
  }
  return comparison;
}

}  // namespace quantscope::int8
