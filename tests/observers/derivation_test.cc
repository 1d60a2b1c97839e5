// Histograms that are derived, or counted by level, against those of the raw values.
#include <xmmintrin.h>

#include <cfloat>
#include <mutex>
#include <random>

#include "caffe2/core/tensor_int8.h"
#include "observers/observers.h"
#include "tests/support/files.h"
#include "tests/support/nets.h"

namespace quantscope {
namespace {

// Runs whatever the test has put here, and fails if that returns false.
std::function<bool()> interlude;

class InterludeOp final : public caffe2::Operator<caffe2::CPUContext> {
 public:
  using Operator::Operator;
  bool RunOnDevice() override { return !interlude || std::exchange(interlude, nullptr)(); }
};

// Gives the int8 tensor of its first input's levels, with the scale that its second holds.
class AsInt8Op final : public caffe2::Operator<caffe2::CPUContext> {
 public:
  using Operator::Operator;
  bool RunOnDevice() override {
    auto* result = Outputs()[0]->GetMutable<caffe2::int8::Int8TensorCPU>();
    result->t.CopyFrom(Input(0));
    result->scale = Input(1).data<float>()[0];
    result->zero_point = 3;
    return true;
  }
};

}  // namespace
}  // namespace quantscope

namespace caffe2 {
REGISTER_CPU_OPERATOR(Interlude, quantscope::InterludeOp);
OPERATOR_SCHEMA(Interlude);
REGISTER_CPU_OPERATOR(AsInt8, quantscope::AsInt8Op);
OPERATOR_SCHEMA(AsInt8).NumInputs(2).NumOutputs(1);
}  // namespace caffe2

namespace quantscope {
namespace {

constexpr char kChains[] = R"(
    op { type: "Negative" input: "x" output: "a" }
    op { type: "Relu" input: "a" output: "a" }
    op { type: "Scale" input: "x" output: "b" arg { name: "scale" f: 0.5 } }
    op { type: "Relu" input: "b" output: "c" }
    op { type: "Interlude" control_input: "c" output: "unused" }
    op { type: "Concat" input: ["a", "b", "c"] output: ["d", "sizes"] control_input: "unused"
         arg { name: "axis" i: 0 } }
    op { type: "Dropout" input: "d" output: "d" arg { name: "is_test" i: 1 } }
    op { type: "Relu" input: "d" output: "d" }
    op { type: "FlattenToVec" input: "d" output: "e" })";

// Caffe2 orders its threads by atomics that ThreadSanitizer cannot see, so this has its own lock.
struct Expected {
  mutable std::mutex mutex;
  Histogram histogram;
};

// Counts an operator's first output by itself.
class RawObserver final : public OutputObserver {
 public:
  RawObserver(caffe2::OperatorBase* op, Expected& counted)
      : OutputObserver(op), counted_(counted) {}

 private:
  void AfterSuccess() override {
    if (!subject_->OutputIsTensorType(0, caffe2::CPU)) return;
    const auto& tensor = subject_->OutputBlob(0)->Get<caffe2::Tensor>();
    const std::scoped_lock lock(counted_.mutex);
    if (tensor.numel() > 0)
      counted_.histogram.Add({tensor.data<float>(), static_cast<size_t>(tensor.numel())});
  }

  Expected& counted_;
};

class Derivation : public testing::TestWithParam<const char*> {
 protected:
  LiveNet& AddCopy(Observation& seen) {
    caffe2::NetDef def = NetFrom(kChains);
    def.set_type(GetParam());
    LiveNet& live = copies_.emplace_back(def);
    seen.Attach(*live.net);
    for (size_t index = 0; caffe2::OperatorBase* op : live.net->GetOperators()) {
      op->AttachObserver(std::make_unique<RawObserver>(op, expected_[index++]));
    }
    return live;
  }

  void ExpectExact(const Observation& seen) const {
    for (const TensorRecord& tensor : seen.Snapshot().tensors) {
      if (tensor.is_input() || tensor.output_index != 0) continue;
      const Expected& expected = expected_[tensor.op_index];
      const std::scoped_lock lock(expected.mutex);
      EXPECT_TRUE(tensor.histogram == expected.histogram) << Describe(tensor.key);
    }
  }

  // Each is wider than the last, so the bins keep merging.
  Values Batch(int run) {
    Values values = Normals(9000 + random_() % 100, std::ldexp(1.0F, run), random_());
    constexpr float kOdd[] = {kNan, -kNan, kInf, -kInf, -0.0F, FLT_TRUE_MIN, -FLT_TRUE_MIN};
    for (int odd = random_() % 3 == 0 ? 20 : 0; odd > 0; --odd) {
      values[values.size() - 1 - random_() % 40] = kOdd[random_() % std::size(kOdd)];
    }
    return values;
  }

  std::mt19937 random_{5};
  std::array<Expected, 9> expected_;
  std::deque<LiveNet> copies_;
};
INSTANTIATE_TEST_SUITE_P(Nets, Derivation, testing::Values("simple", "async_scheduling"));

TEST_P(Derivation, IsExactThroughOddValuesAndFailedRuns) {
  Observation seen({});
  LiveNet& live = AddCopy(seen);
  for (int run = 0; run < 60; ++run) {
    const bool fails = random_() % 4 == 0;
    if (fails) interlude = [] { return false; };
    try {
      EXPECT_EQ(live.Run(run % 17 == 16 ? Values{1, -2} : Batch(run)), !fails);
    } catch (const std::exception&) {
      EXPECT_TRUE(fails);
    }
    if (random_() % 5 == 0) ExpectExact(seen);
  }
  ExpectExact(seen);
}

TEST_P(Derivation, IsExactWhenAnotherCopyEndsAPeriodInMidRun) {
  const ScratchFolder folder;
  Observation seen({.path = folder / "x.json", .dump_freq = 3});
  LiveNet& first = AddCopy(seen);
  LiveNet& second = AddCopy(seen);
  for (int run = 0; run < 12; ++run) {
    interlude = [&] { return second.Run(Batch(run)); };
    ASSERT_TRUE(first.Run(Batch(run)));
  }
  ExpectExact(seen);
  seen.Detach();
}

TEST_P(Derivation, IsExactWhenDenormalsBecomeZeros) {
  Observation seen({});
  LiveNet& live = AddCopy(seen);
  const unsigned usual = _mm_getcsr();
  for (int run = 0; run < 6; ++run) {
    constexpr unsigned kDenormalsAreZero = 0x40;
    if (run == 3) _mm_setcsr(usual | kDenormalsAreZero);
    Values values = Normals(9000);
    values[7] = -FLT_TRUE_MIN;
    EXPECT_TRUE(live.Run(values));
  }
  _mm_setcsr(usual);
  ExpectExact(seen);
}

TEST(Int8Tensors, AreCountedAsTheValuesTheyStandFor) {
  LiveNet live(NetFrom(
      R"(external_input: ["levels", "x"] op { type: "AsInt8" input: ["levels", "x"] output: "q" })"));
  const Observation seen = Observe(*live.net, {.include = {"q"}});
  std::mt19937 random(1);
  Histogram expected;
  const auto run = [&](size_t size, float scale) {
    std::vector<uint8_t> levels(size);
    Values values;
    for (uint8_t& level : levels) {
      level = random() % 2 == 0 ? 0 : random();
      values.push_back(static_cast<float>(level - 3) * scale);
    }
    expected.Add(values);
    Feed(live.workspace, "levels", levels);
    ASSERT_TRUE(live.Run({scale}));
  };
  for (const size_t size : {1, 100, 8191, 8192, 100'003}) run(size, 0.3F);
  EXPECT_TRUE(seen.Snapshot().tensors[0].histogram == expected);
  EXPECT_EQ(seen.Snapshot().tensors[0].int8, (Int8Form{{0.3F, 3}}));

  run(20'000, 0.3F);
  run(20'000, 0.7F);
  EXPECT_TRUE(seen.Snapshot().tensors[0].histogram == expected);
  EXPECT_EQ(seen.Snapshot().tensors[0].int8, (Int8Form{.varies = true}));
}

}  // namespace
}  // namespace quantscope
