#include <thread>

#include "observers/observers.h"
#include "tests/observers/linear_net.h"
#include "tests/support/files.h"
#include "tests/support/nets.h"

namespace quantscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> Described(const Dump& dump) {
  std::vector<std::string> names;
  names.reserve(dump.tensors.size());
  for (const TensorRecord& tensor : dump.tensors) names.push_back(Describe(tensor.key));
  return names;
}

class OnEachExecutor : public testing::TestWithParam<const char*> {
 protected:
  static caffe2::NetDef Typed(caffe2::NetDef net) {
    net.set_type(GetParam());
    return net;
  }
};
INSTANTIATE_TEST_SUITE_P(Nets, OnEachExecutor,
                         testing::Values("simple", "dag", "async_scheduling"));

TEST_P(OnEachExecutor, EveryInputAndWriteHasItsOwnHistogram) {
  LiveNet live(Typed(NetFrom(R"(op { type: "Negative" input: "x" output: "x" }
                                op { type: "Abs" input: "x" output: "b" }
                                op { type: "Relu" input: "x" output: "a" }
                                op { type: "Add" input: "a" input: "b" output: "a" })")));
  const Observation seen = Observe(*live.net);
  ASSERT_TRUE(live.Run({-1, 2}));
  ASSERT_TRUE(live.Run({-3}));
  const Dump dump = seen.Snapshot();
  EXPECT_EQ(dump.runs, 2);
  EXPECT_TRUE(dump.Find({"x", 0})->histogram == HistogramOf({-1, 2, -3}));
  EXPECT_TRUE(dump.Find({"x", 1})->histogram == HistogramOf({1, -2, 3}));
  EXPECT_TRUE(dump.Find({"a", 1})->histogram == HistogramOf({1, 0, 3}));
  EXPECT_TRUE(dump.Find({"a", 2})->histogram == HistogramOf({2, 2, 6}));
}

// Copies its input, unless the first value asks it to throw (1) or to return false (2).
class FailOnRequestOp final : public caffe2::Operator<caffe2::CPUContext> {
 public:
  using Operator::Operator;
  bool RunOnDevice() override {
    const float request = Input(0).data<float>()[0];
    CAFFE_ENFORCE(request != 1);
    if (request != 2) Output(0)->CopyFrom(Input(0));
    return request != 2;
  }
};

TEST_P(OnEachExecutor, AFailedOperatorContributesNothing) {
  LiveNet live(Typed(NetFrom(R"(op { type: "FailOnRequest" input: "x" output: "y" }
                                op { type: "Copy" input: "y" output: "z" })")));
  const Observation seen = Observe(*live.net);
  ASSERT_TRUE(live.Run({5}));
  try {
    live.Run({1});
    FAIL();
  } catch (const c10::Error&) {
    ASSERT_TRUE(live.Run({6}));  // The caller's own exception is no failure of the net.
  }
  ASSERT_FALSE(live.Run({2}));
  ASSERT_TRUE(live.Run({7}));
  const Dump dump = seen.Snapshot();
  EXPECT_EQ(dump.runs, 3);
  for (const TensorRecord& tensor : dump.tensors) {
    EXPECT_TRUE(tensor.histogram == HistogramOf({5, 6, 7})) << tensor.key.blob;
  }
}

TEST(Observation, WeightsAreNoInputsUnlessNamed) {
  LiveNet live(NetFrom(R"(external_input: ["x", "w", "b"]
                          op { type: "FC" input: ["x", "w", "b"] output: "y" })"));
  EXPECT_THAT(Described(Observe(*live.net).Snapshot()), ElementsAre("x", "y"));
  EXPECT_THAT(Described(Observe(*live.net, {.inputs = {{"w"}}}).Snapshot()), ElementsAre("w", "y"));
}

TEST(Observation, PatternsAndSampling) {
  LiveNet live(NegateThenRelu());
  const Observation seen =
      Observe(*live.net, {.include = {"?"}, .exclude = {"x*"}, .every_nth_run = 3});
  for (int i = 1; i <= 7; ++i) live.Run({static_cast<float>(i)});
  const Dump dump = seen.Snapshot();
  EXPECT_THAT(Described(dump), ElementsAre("y", "y (write 2)"));
  EXPECT_TRUE(dump.tensors[0].histogram == HistogramOf({-1, -4, -7}));
  EXPECT_EQ(dump.runs, 3);
  EXPECT_ERROR(Observe(*live.net, {.include = {"conv*"}}), "'conv*' matches no tensor");
}

TEST(Observation, ChannelsAddUpToTheWholeEvenIfTheirNumberChanges) {
  LiveNet live(NegateThenRelu());
  const Observation seen = Observe(*live.net, {.include = {"x"}, .channel_axis = 1});
  live.Run({1, 2, 3, 4}, {2, 2});
  EXPECT_THAT(StderrOf([&] { live.Run({5, 6, 7}, {1, 3}); }), HasSubstr("3 channels, and had 2"));
  const TensorRecord x = seen.Snapshot().tensors[0];
  EXPECT_TRUE(x.channels == (std::vector{HistogramOf({1, 3}), HistogramOf({2, 4})}));
  EXPECT_TRUE(x.histogram == HistogramOf({1, 2, 3, 4, 5, 6, 7}));
}

TEST(Observation, ResetDetachAndOutlivingTheNet) {
  auto live = std::make_unique<LiveNet>(NegateThenRelu());
  Observation seen = Observe(*live->net);
  live->Run({1});
  seen.Reset();
  live->Run({2});
  seen.Detach();
  live->Run({3});
  seen.Attach(*live->net);
  EXPECT_EQ(live->net->NumObservers() + live->net->GetOperators()[0]->NumObservers(), 2);
  live->Run({4});
  live.reset();
  seen.Detach();
  EXPECT_TRUE(seen.Snapshot().tensors[0].histogram == HistogramOf({2, 4}));
}

TEST(Observation, WhatCannotBeObservedIsNamedOnce) {
  const ScratchFolder folder;
  const std::string log = StderrOf([&] {
    LiveNet live(NetFrom(R"(op { type: "GivenTensorStringFill" output: "words"
                                 arg { name: "values" strings: "a" } arg { name: "shape" ints: 1 } }
                            op { type: "Shape" input: "x" output: "shape" })"));
    Observe(*live.net, {.path = folder / "x.json", .dump_freq = 1});
    for (int i = 0; i < 3; ++i) ASSERT_TRUE(live.Run({1, 2}));
  });
  EXPECT_THAT(log, HasSubstr("Tensor words cannot be observed"));
  EXPECT_EQ(log.find("words"), log.rfind("words"));
  EXPECT_THAT(log, testing::Not(HasSubstr("shape")));
}

TEST(Observation, ManyTensorsThatCannotBeObservedShareALine) {
  LiveNet live(NetFrom(R"(op { type: "Split" input: "x" output: ["a", "b", "c"]
                               arg { name: "axis" i: 0 } })"));
  Observe(*live.net, {.channel_axis = 1});
  const std::string log = StderrOf([&] { live.Run({1, 2, 3}); });
  EXPECT_THAT(log, HasSubstr("4 tensors cannot be observed as asked: x, a, b, c."));
  EXPECT_EQ(log.find("cannot"), log.rfind("cannot"));
}

TEST_P(OnEachExecutor, AttachingDetachingAndSnapshotsSeeWholeRunsOfABusyNet) {
  for (int net = 0; net < 20; ++net) {  // A net's first attachment is the delicate one.
    LiveNet live(Typed(NegateThenRelu()));
    const std::jthread server([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) EXPECT_TRUE(live.net->Run());
    });
    for (int round = 0; round < 5; ++round) {
      Observation seen = Observe(*live.net);
      Dump dump;
      while (dump.runs == 0) dump = seen.Snapshot();
      seen.Detach();
      for (const Dump& whole : {dump, seen.Snapshot()}) {
        for (const TensorRecord& tensor : whole.tensors) {
          ASSERT_EQ(tensor.histogram.count(), whole.runs);
        }
      }
    }
  }
}

TEST(Observation, NetsAttachedByHandWithoutAFileAreSummedWhateverTheirWeights) {
  Observation seen;
  for (const float weight : {1, 2}) {
    LiveNet live(Linear());
    seen.Attach(*live.net);
    RunLinear(live, weight);
  }
  EXPECT_EQ(seen.Snapshot().runs, 2);
}

TEST(Observation, BadOptionsFailOnAttaching) {
  const ScratchFolder folder;
  LiveNet live(NegateThenRelu());
  caffe2::NetBase* net = live.net.get();
  EXPECT_ERROR(HistogramNetObserver(net, folder / "x", 0), "nbins is 0; allowed are 1 to");
  EXPECT_ERROR(HistogramNetObserver(net, folder / "x", 16, 0), "dump_freq is 0; allowed are -1");
  EXPECT_ERROR(Observe(*net, {.refresh_seconds = 0}), "refresh_seconds is 0; allowed are");
  EXPECT_ERROR(OutputMinMaxNetObserver(net, folder / "x", -1, "0"), "delimiter");
  EXPECT_ERROR(HistogramNetObserver(net, folder / "missing/x", 16), "cannot write");
  EXPECT_EQ(net->GetOperators()[0]->NumObservers(), 0);
  EXPECT_THAT(folder.Names(), ElementsAre());
}

TEST(OperatorObservers, FillTheirStructs) {
  LiveNet live(NegateThenRelu());
  caffe2::OperatorBase* op = live.net->GetOperators()[0];
  auto min_max = std::make_unique<OutputMinMaxObserver>(op);
  const auto ranges = min_max->GetInfo();
  const auto histograms = std::make_shared<HistogramObserver::Info>();
  const auto columns = std::make_shared<HistogramObserver::Info>();
  op->AttachObserver(std::move(min_max));
  op->AttachObserver(std::make_unique<HistogramObserver>(op, histograms));
  op->AttachObserver(std::make_unique<OutputColumnMaxHistogramObserver>(op, "y", 2, columns));
  live.Run({1, -2, -3, 4}, {2, 2});
  live.Run({5, 0}, {1, 2});
  EXPECT_EQ(ranges->type, "Negative");
  EXPECT_EQ(ranges->tensor_infos[0].total_min, -5);
  EXPECT_EQ(histograms->min_max_info.tensor_infos[0].max, 3);
  EXPECT_TRUE(histograms->total_histograms[0] == HistogramOf({-1, 2, 3, -4, -5, 0}));
  EXPECT_TRUE(columns->histograms[1] == HistogramOf({4, 0}));
  EXPECT_THAT(columns->histograms[0].Finalize().counts, ElementsAre(1, 1));
  EXPECT_ERROR(OutputColumnMaxHistogramObserver(op, "z", 2, columns), "no output 'z'");
}

}  // namespace
}  // namespace quantscope

namespace caffe2 {
REGISTER_CPU_OPERATOR(FailOnRequest, quantscope::FailOnRequestOp);
OPERATOR_SCHEMA(FailOnRequest).NumInputs(1).NumOutputs(1);
}  // namespace caffe2

// OpenMP's threads, which Caffe2 starts, order themselves in ways that ThreadSanitizer cannot see.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __tsan_default_suppressions() {
  return "race:__kmp_suspend_initialize_thread";
}
