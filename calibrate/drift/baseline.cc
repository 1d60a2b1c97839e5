#include "calibrate/drift/baseline.h"

#include <map>

#include "quant/dump_file.h"
#include "quant/fail.h"
#include "quant/file.h"
#include "quant/limits.h"
#include "quant/shared_loop.h"
#include "quant/warnings.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

void RequireBins(const Dump& dump) {
  if (dump.ranges_only)
    Fail("{} holds only minima and maxima, and drift needs histograms", dump.source);
}

// Caffe2's engine may work a scale out again from the range, and so change its last digits.
bool AreSame(const QuantParams& a, const QuantParams& b) {
  return a.zero_point == b.zero_point && std::abs(a.scale / b.scale - 1) < 1e-4;
}

class Matcher {
 public:
  Matcher(const Dump& calibrated, const std::optional<Deployment>& deployment, const Dump& dump)
      : calibrated_(calibrated), dump_(dump), has_deployment_(deployment.has_value()) {
    for (const TensorRecord& tensor : calibrated.tensors) by_key_[tensor.key] = &tensor;
    if (deployment) {
      envelopes_ = ByKey(deployment->tensors, &DeployedTensor::envelope);
      for (const DeployedTensor& tensor : deployment->tensors) by_stem_[tensor.stem] = &tensor;
    }
    const auto is_known = [&](const TensorRecord& t) {
      return t.is_input() || by_key_.contains(t.key);
    };
    const bool has_fingerprints = !dump.fingerprint.empty() && !calibrated.fingerprint.empty();
    is_same_net_ = has_fingerprints ? dump.fingerprint == calibrated.fingerprint
                                    : std::ranges::all_of(dump.tensors, is_known);
    is_converted_ = !is_same_net_ && std::ranges::any_of(dump.tensors, [&](const TensorRecord& t) {
      return Deployed(t) != nullptr;
    });
    if (is_same_net_ || is_converted_) return;

    // What remains is a twin with registered parameters, or a new net with no int8 tensor.
    const auto is_int8 = [](const TensorRecord& t) { return t.int8.has_value(); };
    const bool is_twin = std::ranges::any_of(
        dump.tensors, [&](const TensorRecord& t) { return t.int8 && is_known(t); });
    const bool is_all_float = deployment && deployment->tensors.empty() &&
                              std::ranges::none_of(dump.tensors, is_int8) &&
                              std::ranges::any_of(dump.tensors, [&](const TensorRecord& t) {
                                return t.is_input() && by_key_.contains(t.key);
                              });
    if (is_twin || is_all_float) return;
    Fail("{} is a dump of another net than {}{}", dump.source, calibrated.source,
         !deployment && std::ranges::any_of(dump.tensors, is_int8)
             ? "; for an int8 net from calibrate, give that calibration's folder"
             : "");
  }

  Reference For(const TensorRecord& tensor) const {
    if (const DeployedTensor* deployed = is_converted_ ? Deployed(tensor) : nullptr) {
      if (tensor.int8 && (tensor.int8->varies || !AreSame(tensor.int8->params, deployed->params))) {
        Fail(
            "{}: {} has other parameters than this calibration gave it, so the net is from another",
            dump_.Locate(tensor), Describe(tensor.key));
      }
      return {deployed->params, true, Dequantized(deployed->levels, deployed->params),
              deployed->key};
    }
    const auto found = by_key_.find(tensor.key);
    if (found == by_key_.end()) return {.key = tensor.key};
    const TensorRecord& before = *found->second;
    const std::optional<QuantParams> params = ParamsFor(tensor, before);
    const bool is_float_input =
        has_deployment_ && tensor.is_input() && !envelopes_.contains(tensor.key);
    if (!params || !tensor.int8)
      return {params, false, before.histogram, tensor.key, is_float_input};
    return {params, true, Dequantized(Quantized(before.histogram, *params), *params), tensor.key};
  }

 private:
  const DeployedTensor* Deployed(const TensorRecord& tensor) const {
    const std::string& blob = tensor.key.blob;
    const auto found = by_stem_.find(blob.substr(0, blob.rfind('@') + 1));
    return found != by_stem_.end() && blob.ends_with("int8") ? found->second : nullptr;
  }

  std::optional<QuantParams> ParamsFor(const TensorRecord& tensor,
                                       const TensorRecord& before) const {
    if (IsBookkeeping(before) || before.histogram.count() == 0) return std::nullopt;
    if (tensor.int8) return tensor.int8->varies ? std::nullopt : std::optional(tensor.int8->params);
    // The float tensors within a new net may have been rescaled, but its inputs are as they were.
    if (!is_same_net_ && !tensor.is_input()) return std::nullopt;
    if (const auto found = envelopes_.find(tensor.key); found != envelopes_.end())
      return found->second;
    if (has_deployment_ && !tensor.is_input()) return std::nullopt;
    return Choose(calibrated_, before, {});
  }

  const Dump& calibrated_;
  const Dump& dump_;
  bool has_deployment_;
  bool is_same_net_;
  bool is_converted_;
  std::map<TensorKey, const TensorRecord*> by_key_;
  std::map<TensorKey, QuantParams> envelopes_;
  std::map<std::string, const DeployedTensor*> by_stem_;
};

}  // namespace

Baseline Baseline::Read(const fs::path& path) {
  if (!fs::is_directory(path)) return Baseline(ReadDump(path));
  if (!fs::exists(path / "histograms.json")) {
    Fail("{} has no histograms.json, so it is not the output folder of a calibration",
         path.string());
  }
  Dump histograms = ReadDump(path / "histograms.json");
  const fs::path record = path / kDeploymentFile;
  if (fs::exists(record)) {
    return Baseline(std::move(histograms),
                    ParseDeployment(ReadFile(record, limits::kMaxDumpBytes), record));
  }
  return Baseline(std::move(histograms));
}

Baseline::Baseline(Dump histograms, std::optional<Deployment> deployment)
    : histograms_(std::move(histograms)), deployment_(std::move(deployment)) {
  RequireBins(histograms_);
}

std::vector<Reference> Baseline::ReferencesFor(const Dump& dump) const {
  RequireBins(dump);
  const Matcher matcher(histograms_, deployment_, dump);
  std::vector<Reference> references(dump.tensors.size());
  ForEachHistogram(references.size(),
                   [&](size_t i) { references[i] = matcher.For(dump.tensors[i]); });
  return references;
}

std::optional<double> Baseline::SamplesIn(const Dump& dump) const {
  if (!deployment_ || std::ranges::none_of(dump.tensors, &TensorRecord::is_input))
    return std::nullopt;
  uint64_t values = 0;
  for (const TensorRecord& tensor : dump.tensors) {
    const Histogram& counted = tensor.histogram;
    if (tensor.is_input()) values += counted.count() + counted.nan_count() + counted.inf_count();
  }
  return static_cast<double>(values) / static_cast<double>(deployment_->sample_size);
}

}  // namespace quantscope
