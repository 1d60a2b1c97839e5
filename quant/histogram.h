// The dynamic histogram: the first stage of tensor -> histogram -> dump -> parameters.
//
// Its state depends only on the multiset of values added, never on their order or grouping.
// Values are rounded to float32 to find their bin (binning.h); min and max are kept as given.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "quant/bins.h"
#include "quant/element_type.h"

namespace quantscope {

class Histogram {
 public:
  // Everything a histogram knows, in one canonical form, for files and other devices.
  struct State {
    double min = std::numeric_limits<double>::infinity();
    double max = -std::numeric_limits<double>::infinity();
    uint64_t zeros = 0;
    uint64_t nans = 0;
    uint64_t infinities = 0;
    Bins::Sides sides;
    bool operator==(const State&) const = default;
  };

  struct Repeated {
    double value;
    uint64_t times;
  };

  Histogram() = default;
  // Throws Error if no set of values has this state.
  explicit Histogram(const State& state);
  State state() const;

  void Add(const void* values, size_t count, ElementType type);
  void Add(std::span<const float> values) {
    Add(values.data(), values.size(), ElementType::kFloat32);
  }
  void AddRepeated(std::span<const Repeated> values);
  void AddRepeated(double value, uint64_t times) {
    AddRepeated(std::array{Repeated{value, times}});
  }
  // If it throws, nothing has changed.
  void Merge(const Histogram& other);
  bool operator==(const Histogram& other) const { return state() == other.state(); }

  // Of the finite values. With none, min is +inf and max is -inf.
  uint64_t count() const { return count_; }
  double min() const { return min_; }
  double max() const { return max_; }

  uint64_t zero_count() const { return zeros_; }
  uint64_t nan_count() const { return nans_; }
  uint64_t inf_count() const { return infinities_; }

  // The value below which a share `q` of the finite values lies; NaN if there are none.
  double Quantile(double q) const;
  // The share of the finite values that are at most `value`; NaN if there are none.
  double Cdf(double value) const;

  // These change only how much memory it takes, and how fast it counts: see bins.h.
  void Compact() { bins_.Compact(); }
  void UseNarrowCounters() { bins_.UseNarrowRings(); }
  void KeepOnlyRecipe(std::function<Histogram()> recipe, size_t bytes);
  size_t MemoryBytes() const { return sizeof(*this) + bins_.HeapBytes(); }

 private:
  void IncludeInRange(double low, double high);

  Bins bins_;
  double min_ = std::numeric_limits<double>::infinity();
  double max_ = -std::numeric_limits<double>::infinity();
  uint64_t count_ = 0;
  uint64_t zeros_ = 0;
  uint64_t nans_ = 0;
  uint64_t infinities_ = 0;
};

}  // namespace quantscope
