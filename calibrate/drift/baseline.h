// What a net's tensors were like at calibration, and the parameters that they are deployed with.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "quant/deployment.h"
#include "quant/dump.h"

namespace quantscope {

// How one tensor of a later dump is to be judged.
struct Reference {
  // Without them the tensor is held in float, and only NaN and infinity matter.
  std::optional<QuantParams> params;
  bool observed_in_int8 = false;
  Histogram calibrated;         // In the same units as the later dump's.
  TensorKey key;                // In the float net, if it has the tensor.
  bool is_float_input = false;  // It is judged under the parameters that it would be given.
};

class Baseline {
 public:
  // A calibration's output folder, or a dump. Throws Error.
  static Baseline Read(const std::filesystem::path& path);
  // The tensors are taken to have the parameters that the l2 method gives them.
  explicit Baseline(Dump histograms, std::optional<Deployment> deployment = {});

  // One for each tensor of `dump`, which is of the float net or the int8 one. Throws Error if it
  // is of neither.
  std::vector<Reference> ReferencesFor(const Dump& dump) const;

  // About how many samples `dump` holds, if it has the inputs and their size is known.
  std::optional<double> SamplesIn(const Dump& dump) const;

 private:
  Dump histograms_;
  std::optional<Deployment> deployment_;
};

}  // namespace quantscope
