
#include <gmock/gmock.h>

#include <cstdlib>

#include "quant/error.h"
#include "tests/convert/caffe2/stages.h"

namespace quantscope::convert::c2 {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Lt;
using ::testing::ThrowsMessage;

struct Int8Conversion {
  Model model;
  ConversionSummary summary;
};

// `observed` is the data behind the histograms, of which there are none if it is empty.
Int8Conversion ConvertToInt8(const Model& model, const std::vector<Batch>& observed,
                             const std::vector<Batch>& samples, const Int8Options& options) {
  Evidence evidence;
  Observe(model, observed, evidence);
  for (const Batch& batch : samples) evidence.kept.Offer(batch);
  const auto [net, summary] = convert::ConvertToInt8(Source(model), evidence, options);
  return {ModelOf(*net), summary};
}

TEST(RandomNets, StayCloseToFloatWithEverythingInInt8) {
  double total = 0;
  constexpr int kNets = 40;
  for (uint64_t seed = 0; seed < kNets; ++seed) {
    NetBuilder net({8, 3, 9, 8}, seed, /*channels_last=*/seed % 4 == 3);
    const Model model = RandomNet(net, seed);
    Stages stages(model, net.Samples(6));
    // The histograms cover the data, as they do in use, but the fit sees other samples.
    const std::vector<Batch> data = net.Samples(6);
    const double sqnr = Sqnr(model, stages.Measured(data).Fitted().Result(), data);
    EXPECT_GT(sqnr, 20) << "seed " << seed;
    total += sqnr;
  }
  EXPECT_GT(total / kNets, 29);
}

TEST(RandomNets, ReportTheErrorThatNewDataShows) {
  for (uint64_t seed = 100; seed < 112; ++seed) {
    NetBuilder net({8, 16, 12, 12}, seed, /*channels_last=*/seed % 4 == 3);
    const Model model = RandomNet(net, seed);
    const std::vector<Batch> samples = net.Samples(8);
    const Int8Conversion result = ConvertToInt8(model, samples, samples, {});
    const double unseen = std::min(Sqnr(model, result.model, net.Samples(8)), kFloatDecibels);
    EXPECT_GT(unseen, 24) << "seed " << seed;
    EXPECT_NEAR(std::min(*result.summary.sqnr_db, kFloatDecibels), unseen, 3) << "seed " << seed;
  }
}

class Convert : public testing::Test {
 protected:
  Convert() {
    first_ = net_.Relu(net_.BatchNorm(net_.Conv("x", {64})));
    second_ = net_.Relu(net_.Conv(first_, {.channels = 64, .spread = 10}));
    const std::string dropped = net_.Op("Dropout", {second_}, {Arg("is_test", 1)});
    model_ = net_.Finish({net_.FC(net_.Op("Flatten", {dropped}), 48)});
    samples_ = net_.Samples(4);
    observed_ = samples_;
  }

  Int8Conversion Run(const Int8Options& options = {}) {
    return ConvertToInt8(model_, observed_, samples_, options);
  }
  static std::string Bytes(const Model& model) {
    return model.init_net.SerializeAsString() + model.predict_net.SerializeAsString();
  }

  NetBuilder net_{{8, 32, 8, 8}};
  std::string first_;
  std::string second_;
  Model model_;
  std::vector<Batch> samples_;
  std::vector<Batch> observed_;
};

TEST_F(Convert, GivesASmallNetWithAFloatResultAndExplainsEachLayer) {
  const auto [model, summary] = Run();
  EXPECT_THAT(OpTypes(model.predict_net),
              ElementsAre("NCHW2NHWC", "Int8Quantize", "Int8ConvRelu", "Int8ConvRelu", "Int8FC"));
  EXPECT_EQ(model.predict_net.external_input(0), "x");
  EXPECT_GT(Sqnr(model_, model, net_.Samples(2)), 27);
  EXPECT_LT(summary.int8_bytes * 4, summary.float_bytes);
  EXPECT_GT(summary.top1_agreement.value_or(0), 0.8);
  ASSERT_EQ(summary.layers.size(), model_.predict_net.op_size());
  EXPECT_THAT(summary.layers[1].reason, HasSubstr("merged into Conv"));
  EXPECT_THAT(summary.layers[5].reason, HasSubstr("removed"));
  EXPECT_THAT(summary.warnings, testing::IsEmpty());
}

TEST_F(Convert, GivesTheSameBytesOnAnyNumberOfThreads) {
  std::set<std::string> results;
  for (const char* threads : {"1", "2", "5"}) {
    setenv("OMP_NUM_THREADS", threads, /*replace=*/1);
    results.insert(Bytes(Run().model));
  }
  unsetenv("OMP_NUM_THREADS");
  EXPECT_EQ(results.size(), 1);
}

TEST_F(Convert, TakesRangesFromTheDumpAndOtherwiseFromTheSamples) {
  std::vector<Batch> all = net_.Samples(4);
  View(all[0]["x"]).mul_(3);
  observed_ = all;
  const Int8Conversion wide = Run({.method = Method::kMinMax});
  EXPECT_NEAR(wide.summary.params.at({second_, 2}).max(),
              RunNet(model_, all, {second_})[0].max().item<double>(), 1e-4);
  EXPECT_GT(Sqnr(model_, wide.model, all), 25);

  observed_.clear();
  const Int8Conversion narrow = Run({.method = Method::kMinMax});
  const auto sampled = RunNet(model_, samples_, {second_})[0].max().item<double>();
  EXPECT_THAT(narrow.summary.params.at({second_, 2}).max() / sampled, AllOf(Gt(0.8), Lt(1.001)));
}

TEST_F(Convert, TakesANetAsTrainingSavedIt) {
  const Model clean = Run().model;
  model_.predict_net.clear_external_output();
  model_.predict_net.mutable_device_option()->set_device_type(caffe2::PROTO_CUDA);
  for (auto& op : *model_.predict_net.mutable_op()) {
    op.mutable_device_option()->set_device_type(caffe2::PROTO_CUDA);
    op.set_engine("CUDNN");
    if (op.type() != "Dropout") continue;
    Set(op, "is_test", 0);
    op.add_output("mask");
  }
  auto& dummy = *model_.init_net.add_op() = MakeOp("ConstantFill", {}, "x");
  Set(dummy, "shape", Ints{1});
  const Model converted = Run().model;
  EXPECT_EQ(converted.predict_net.DebugString(), clean.predict_net.DebugString());
  EXPECT_EQ(converted.init_net.op(0).output(0), "x");
}

TEST_F(Convert, SurvivesANaNInTheData) {
  View(samples_[0]["x"]).flatten()[5] = std::nanf("");
  EXPECT_GT(Sqnr(model_, Run().model, net_.Samples(1)), 27);
}

TEST_F(Convert, ObeysExclusionsAndRanges) {
  model_.predict_net.mutable_op(1)->set_name("stem/bn");
  const auto [model, summary] = Run({.float_layers = {"stem/*"}, .ranges = {{second_, {0, 25.5}}}});
  EXPECT_EQ(summary.layers[0].reason, "excluded by the user");
  EXPECT_THAT(OpTypes(model.predict_net), Contains("Conv").Times(1));
  EXPECT_EQ(summary.params.at({second_, 2}), (QuantParams{0.1F, 0}));
  EXPECT_THAT(Run({.ranges = {{model_.predict_net.op(0).output(0), {0, 1}}}}).summary.warnings,
              ElementsAre(HasSubstr("unused")));
}

TEST_F(Convert, RefusesBadOptionsAndABrokenResult) {
  EXPECT_THAT([&] { Run({.float_layers = {"nope*"}}); },
              ThrowsMessage<Error>(HasSubstr("'nope*'")));
  EXPECT_THAT([&] { Run({.ranges = {{"nope", {0, 1}}}}); },
              ThrowsMessage<Error>(HasSubstr("'nope'")));
  EXPECT_THAT([&] { Run({.ranges = {{"x", {1, 0}}}}); },
              ThrowsMessage<Error>(HasSubstr("min below max")));
  EXPECT_THAT([&] { Run({.ranges = {{"x", {0, 1e6}}}}); },
              ThrowsMessage<Error>(HasSubstr("broken")));
}

TEST(ConvertOthers, KeepsTheBatchSizeThatANetInsistsOn) {
  NetBuilder net({6, 32, 48, 48});
  const std::string y =
      net.Op("Reshape", {net.Conv("x", {32})}, {Arg("shape", Ints{6, 32, 48 * 48})}, {"y", "old"});
  const Model model = net.Finish({y});
  const std::vector<Batch> samples = net.Samples(1);
  EXPECT_GT(Sqnr(model, ConvertToInt8(model, {}, samples, {}).model, samples), 27);
}

TEST_F(Convert, JudgesANetThatReturnsOnlyLabels) {
  model_ = net_.Finish({net_.Op("ArgMax", {second_}, {Arg("axis", 1)})});
  const auto [model, summary] = Run();
  const std::vector<Batch> unseen = net_.Samples(2);
  const auto changed =
      RunNet(model, unseen)[0].ne(RunNet(model_, unseen)[0]).to(at::kFloat).mean().item<double>();
  EXPECT_THAT(changed, AllOf(Gt(0), Lt(0.05)));
  EXPECT_NEAR(*summary.sqnr_db, -10 * std::log10(changed), 3);
}

TEST_F(Convert, WorksFromOneSample) {
  const std::vector<Batch> unseen = std::exchange(samples_, std::vector<Batch>(1));
  samples_[0]["x"] = CopyOf(net_.Normal({1, 32, 8, 8}));
  EXPECT_GT(Sqnr(model_, Run().model, unseen), 28);
}

TEST(ConvertOthers, TakesANetThatKeepsStateAcrossRuns) {
  NetBuilder net({4, 32, 12, 12});
  const std::string total = net.Constant(at::zeros({32, 1, 1}));
  net.Op("Add", {total, net.Constant(net.Normal({32, 1, 1}) / 10)}, {}, {total});
  const Model model = net.Finish({net.Conv(net.Op("Add", {"x", total}), {64})});
  const std::vector<Batch> samples = net.Samples(4);
  const Model converted = ConvertToInt8(model, {}, samples, {}).model;
  EXPECT_THAT(OpTypes(converted.predict_net), Contains("Int8Conv"));
  EXPECT_GT(Sqnr(model, converted, samples), 27);
}

TEST(ConvertOthers, HandlesAThousandOperators) {
  NetBuilder net({2, 16, 12, 12});
  std::string y = "x";
  for (int block = 0; block < 250; ++block) {
    const std::string branch = net.Op("Mul", {net.Conv(y), net.Constant(at::full(1, 0.03))});
    y = net.Relu(net.Op("Sum", {y, branch}));
  }
  const Model model = net.Finish({y});
  const std::vector<Batch> samples = net.Samples(1);
  const Model converted = ConvertToInt8(model, {}, samples, {}).model;
  EXPECT_THAT(OpTypes(converted.predict_net), Contains("Int8Conv").Times(Gt(20)));
  EXPECT_GT(Sqnr(model, converted, samples), 23);
}

}  // namespace
}  // namespace quantscope::convert::c2
