#include "calibrate/caffe2_subject.h"

#include <mutex>

#include "caffe2/core/logging.h"
#include "calibrate/caffe2_gatherer.h"
#include "convert/caffe2/backend.h"
#include "convert/caffe2/operators.h"
#include "observers/net_layout.h"
#include "observers/range_matching.h"
#include "quant/fail.h"

#ifdef QUANTSCOPE_TRANSLATE
#include "calibrate/onnx_subject.h"
#include "convert/translate/to_onnx.h"
#endif

namespace quantscope {
namespace {

namespace c2 = convert::c2;

// Caffe2 logs some warnings on every run, and the errors of batches that are only tried. Its log
// level is one for the whole process, so it stays raised for as long as any calibration goes on.
class QuietCaffe2 {
 public:
  QuietCaffe2() {
    constexpr int kOnlyFatal = 3;
    const std::scoped_lock lock(mutex_);
    if (users_++ == 0) level_ = std::exchange(FLAGS_caffe2_log_level, kOnlyFatal);
  }
  ~QuietCaffe2() {
    const std::scoped_lock lock(mutex_);
    if (--users_ == 0) FLAGS_caffe2_log_level = level_;
  }
  QuietCaffe2(const QuietCaffe2&) = delete;
  QuietCaffe2& operator=(const QuietCaffe2&) = delete;

 private:
  static inline std::mutex mutex_;
  static inline int users_ = 0;
  static inline int level_ = 0;
};

class NetPair : public Subject {
 public:
  NetPair(c2::Model model, bool for_onnx) : source_(std::move(model)), for_onnx_(for_onnx) {}

  const convert::SourceNet& source() const override { return source_; }
  std::vector<std::string> inputs() const override { return c2::InputsOf(source_.model()); }

  bool Takes(const std::string& name) const override {
    return std::ranges::contains(ExternalReads(net()), name, &ExternalRead::blob);
  }

  std::vector<int64_t> LikelyBatchSizes() const override {
    std::vector<int64_t> sizes;
    for (const caffe2::OperatorDef& op : net().op()) {
      const std::vector<int> shape = c2::GetInts(op, "shape");
      if (!shape.empty() && shape[0] > 0) sizes.push_back(shape[0]);
    }
    return sizes;
  }

  void CheckDump(const Dump& dump) const override {
    if (dump.fingerprint.empty()) {
      MatchRanges(net(), dump);
    } else if (dump.fingerprint != Fingerprint(net())) {
      Fail("{}: a dump of another net than '{}'", dump.source, net().name());
    }
  }

  std::unique_ptr<Gatherer> Observe(const Batch& first,
                                    convert::ChannelExtremes* extremes) const override {
    return std::make_unique<Caffe2Gatherer>(source_.model(), first, extremes);
  }

  std::optional<Translation> Translate([[maybe_unused]] const Batch& first) const override {
    if (!for_onnx_) return std::nullopt;
#ifdef QUANTSCOPE_TRANSLATE
    auto [model, keys] =
        convert::translate::ToOnnx(c2::ForInference(source_.model().init_net),
                                   c2::ForInference(net()), first, c2::OutputsOf(net()));
    return Translation{OnnxSubject(std::move(model)), std::move(keys)};
#else
    Fail("the target onnx needs ONNX Runtime, and this copy was built without it");
#endif
  }

 private:
  const caffe2::NetDef& net() const { return source_.model().predict_net; }

  const QuietCaffe2 quiet_;
  const c2::Source source_;
  const bool for_onnx_;
};

}  // namespace

std::unique_ptr<Subject> Caffe2Subject(c2::Model model, std::string_view target) {
  if (target != "caffe2" && target != "onnx")
    Fail("the target is '{}'; allowed are caffe2 and onnx", target);
  if (ExternalReads(model.predict_net).empty() && !ExternalReads(model.init_net).empty()) {
    Fail("the two nets are swapped: the predict net reads nothing, and the init net does");
  }
  if (model.predict_net.op().empty()) Fail("the predict net has no operators");
  return std::make_unique<NetPair>(std::move(model), target == "onnx");
}

}  // namespace quantscope
