// How far one net's outputs are from another's.
//
// The signal-to-quantization-noise ratio of an output y, against the float net's y0, is
// SQNR = 10 log10(sum y0^2 / sum (y - y0)^2) decibels. A net is as good as its worst output.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "convert/graph/graph.h"
#include "convert/summary.h"

namespace quantscope::convert {

// The figure for equal outputs, well beyond what float32 resolves.
inline constexpr double kExactDecibels = 200;

inline double ToDecibels(double noise) { return -10 * std::log10(noise); }
inline double ToNoise(double decibels) { return std::pow(10, -decibels / 10); }

using Outputs = std::vector<Tensor>;  // Of one batch.

// What gets a figure of its own: an output, or some of its channels.
struct OutputPart {
  std::string name;
  size_t output = 0;
  int axis = kNone;
  std::vector<bool> channels;  // Along `axis`, if it has one.
};

// The parts of the outputs that are judged. Where one output holds numbers of two very different
// sizes, such as boxes in pixels and their scores, the large ones would hide the error of the small
// ones, so they are judged apart. Integer outputs are judged only if there are no others.
std::vector<OutputPart> DivideOutputs(const Graph& graph, std::span<const Outputs> expected);

struct Comparison {
  std::vector<OutputSummary> parts;
  OutputSummary worst{.sqnr_db = kExactDecibels};
  int64_t values = 0;                    // That were compared, in the part with the fewest.
  std::optional<double> top1_agreement;  // Where the first output is class scores.
  bool skipped = false;                  // Some output changed size, as a list of detections may.

  double noise() const { return ToNoise(worst.sqnr_db); }
};

// Adds up a comparison, a batch at a time. Where `expected` is not finite, nothing is expected. The
// noise of an integer output is the share of it that differs.
class Comparer {
 public:
  explicit Comparer(std::span<const OutputPart> parts)
      : parts_(parts.begin(), parts.end()), powers_(parts.size()) {}

  void Add(const Outputs& expected, const Outputs& actual);
  Comparison Result() const;

  struct Powers {
    double signal = 0;
    double noise = 0;
    int64_t values = 0;

    void Add(const Tensor& expected, const Tensor& actual, const OutputPart& part = {});
    double Decibels() const;
  };

 private:
  void AddTopClasses(const Tensor& expected, const Tensor& actual);

  std::vector<OutputPart> parts_;
  std::vector<Powers> powers_;
  bool skipped_ = false;
  bool has_class_scores_ = true;
  int64_t rows_ = 0;
  int64_t agreed_rows_ = 0;
};

// Whether two tensors differ by no more than two ways to compute one thing in float32 do.
// Float32 keeps about 140 dB, of which deep nets with cancelling terms can lose more than half.
bool AreAlike(const Tensor& expected, const Tensor& actual, double decibels = 50);

}  // namespace quantscope::convert
