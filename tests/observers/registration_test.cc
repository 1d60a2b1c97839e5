#include <fmt/format.h>

#include "caffe2/core/tensor_int8.h"
#include "observers/observers.h"
#include "tests/support/files.h"
#include "tests/support/nets.h"

namespace quantscope {
namespace {

std::string Int8Op(std::string_view type, std::string_view inputs, std::string_view output,
                   std::string_view more = "") {
  return fmt::format(R"(op {{ type: "{}" engine: "DNNLOWP" input: [{}] output: "{}" {} }} )", type,
                     inputs, output, more);
}

QuantParams ParamsOn(const caffe2::OperatorDef& op) {
  const caffe2::ArgumentHelper arguments(op);
  return {arguments.GetSingleArgument<float>("Y_scale", -1),
          arguments.GetSingleArgument<int>("Y_zero_point", -1)};
}

// The float net is FC -> Relu in place -> FC.
class Registration : public testing::Test {
 protected:
  Registration() {
    const auto live = Prepare(R"(op { type: "FC" input: ["x", "w", "b"] output: "h" }
                                 op { type: "Relu" input: "h" output: "h" }
                                 op { type: "FC" input: ["h", "w", "b"] output: "y" })");
    const Observation seen = Observe(*live->net);
    live->Run(x_, {32, 8});
    dump_ = seen.Snapshot();
    expected_ = Output(*live);
    WriteDump(dump_, folder_ / "x.json");
  }
  void TearDown() override { caffe2::ClearGlobalNetObservers(); }

  static std::unique_ptr<LiveNet> Prepare(const std::string& ops) {
    auto live = std::make_unique<LiveNet>(NetFrom(R"(external_input: ["x", "w", "b"] )" + ops));
    Feed(live->workspace, "w", Normals(64, 0.5, 2), {8, 8});
    Feed(live->workspace, "b", Normals(8, 1, 3));
    return live;
  }

  static Values Output(LiveNet& live) {
    const auto& y = live.workspace.GetBlob("y")->Get<caffe2::Tensor>();
    return {y.data<float>(), y.data<float>() + y.numel()};
  }

  // The output keeps its name, so the last int8 blob is one that the dump has never heard of.
  static std::string Twin() {
    constexpr std::string_view kNoSaturation = R"(arg { name: "weight_precision" i: 7 })";
    return Int8Op("Quantize", R"("x")", "xq") +
           Int8Op("FC", R"("xq", "w", "b")", "h", kNoSaturation) + Int8Op("Relu", R"("h")", "h") +
           Int8Op("FC", R"("h", "w", "b")", "yq", kNoSaturation) +
           Int8Op("Dequantize", R"("yq")", "y");
  }

  QuantParams MinMax(const TensorKey& key) const {
    return Choose(dump_.Find(key)->histogram, {Method::kMinMax});
  }

  const Values x_ = Normals(256);
  ScratchFolder folder_;
  Dump dump_;
  Values expected_;
};

TEST_F(Registration, TheFloatDumpFitsTheTwinWhichThenRuns) {
  const auto twin = Prepare(Twin());
  const RegisterQuantizationParamsWithHistogramNetObserver observer(
      twin->net.get(), folder_ / "x.json", false, folder_ / "qparams");
  ASSERT_TRUE(twin->Run(x_, {32, 8}));
  for (const auto& [blob, key] : {std::pair("xq", TensorKey{"x", 0}), {"yq", {"y", 1}}}) {
    const auto& tensor = twin->workspace.GetBlob(blob)->Get<caffe2::int8::Int8TensorCPU>();
    EXPECT_EQ((QuantParams{tensor.scale, tensor.zero_point}), MinMax(key));
  }
  EXPECT_THAT(Output(*twin), testing::Pointwise(testing::FloatNear(0.3), expected_));
  EXPECT_EQ(folder_.Read("qparams"), FormatQparams(dump_, ChooseAll(dump_, {Method::kMinMax})));
  EXPECT_ERROR(RegisterParams(*twin->net, dump_), "has already run");
}

TEST_F(Registration, EachWriteHasItsRangeAndAFusedReluTheLater) {
  const caffe2::NetDef plain = WithParams(NetFrom(Twin()), dump_);
  EXPECT_EQ(ParamsOn(plain.op(1)), MinMax({"h", 1}));
  EXPECT_EQ(ParamsOn(plain.op(2)), MinMax({"h", 2}));
  const caffe2::NetDef fused = WithParams(
      NetFrom(Int8Op("Int8FCRelu", R"("x")", "h") + Int8Op("Int8FC", R"("h")", "y")), dump_);
  EXPECT_EQ(ParamsOn(fused.op(0)), MinMax({"h", 2}));
}

TEST_F(Registration, OperatorArgumentsOverrideTheFlags) {
  const Dump one = ParseDump("0 FC 0 y -1 3 4 1 500 500 1", "f");
  const auto with = [&](std::string_view arguments, bool is_weight = false) {
    const caffe2::NetDef net = NetFrom(Int8Op("FC", R"("x")", "y", arguments));
    return ParamsOn(WithParams(net, one, {.is_weight = is_weight}).op(0));
  };
  EXPECT_EQ(with(R"(arg { name: "Y_scale" i: 1 })"), (QuantParams{4.0F / 255, 64}));
  EXPECT_EQ(with(R"(arg { name: "activation_precision" i: 4 })").scale, 4.0F / 15);
  EXPECT_EQ(with(R"(arg { name: "activation_precision" i: 4 })", true).scale, 4.0F / 255);
  EXPECT_EQ(with(R"(arg { name: "preserve_weight_sparsity" i: 1 })", true).zero_point, 128);
  EXPECT_EQ(with(R"(arg { name: "force_scale_power_of_two" i: 1 })").scale, 1.0F / 32);
  EXPECT_NEAR(with(R"(arg { name: "activation_quantization_kind" s: "P99" })").scale, 2.0 / 255,
              1e-4);
  EXPECT_ERROR(with(R"(arg { name: "activation_quantization_kind" s: "best" })"),
               "FC writing y: unknown method 'best'");
}

TEST_F(Registration, ANonFiniteMinGivesZeroPointZero) {
  const caffe2::NetDef net = NetFrom(Int8Op("FC", R"("x")", "y"));
  Dump in_memory{.tensors = {{{"y", 1}, 0, "FC", 0, HistogramOf({kNan, -kInf})}}};
  for (const Dump& dump :
       {in_memory, ParseDump("0 FC 0 y -inf 3", "f"), ParseDump("0 FC 0 y nan 3 1 9", "f")}) {
    EXPECT_THAT(
        StderrOf([&] { EXPECT_EQ(ParamsOn(WithParams(net, dump).op(0)), (QuantParams{0.1F, 0})); }),
        testing::HasSubstr("Histogram of y"));
  }
}

TEST_F(Registration, ADumpThatDoesNotFitChangesNothing) {
  const auto twin = Prepare(Twin());
  const auto apply = [&](const std::string& text) {
    RegisterParams(*twin->net, ParseDump(text, "f"));
  };
  const std::string start = "0 FC 0 h -1 1\n1 Relu 0 h 0 1\n";
  EXPECT_ERROR(apply(start + "2 Conv 0 y 0 1"), "f:3: a dump of another net: y comes from Conv");
  EXPECT_ERROR(apply(start + "2 FC 0 y 0 1\n3 FC 0 z 0 1"), "f:4: a dump of another net");
  EXPECT_ERROR(apply(start + "2 FC 0 y 0 1"), "only a .json dump holds net inputs");
  dump_.tensors.pop_back();
  EXPECT_ERROR(RegisterParams(*twin->net, dump_), "no range for yq");
  for (const caffe2::OperatorBase* op : twin->net->GetOperators()) {
    EXPECT_FALSE(op->HasArgument("Y_scale"));
  }
}

TEST_F(Registration, TheEngineIsTheOneThatCaffe2Chose) {
  caffe2::NetDef listed = NetFrom(Twin());
  for (caffe2::OperatorDef& op : *listed.mutable_op()) op.set_engine("OTHER,DNNLOWP");
  EXPECT_EQ(ParamsOn(WithParams(listed, dump_).op(1)), MinMax({"h", 1}));

  listed.add_external_input("x");
  listed.add_external_input("w");
  listed.add_external_input("b");
  const LiveNet live(listed);
  RegisterParams(*live.net, dump_);
  const caffe2::OperatorDef& fc = live.net->GetOperators()[1]->debug_def();
  EXPECT_EQ(ParamsOn(fc), MinMax({"h", 1}));
  EXPECT_EQ(fc.engine(), "OTHER,DNNLOWP");
}

TEST_F(Registration, AHookThatNeverWritesItsQparamsIsAnError) {
  const auto register_on = [&](const std::string& ops) {
    RegisterParamsOnNewNets(folder_ / "x.json", {.qparams_path = folder_ / "qparams"});
    Prepare(ops);
  };
  register_on(Twin());
  ClearNetHooks();
  const std::string stranger = R"(op { type: "Abs" input: "x" output: "z" })";
  register_on(stranger);
  EXPECT_ERROR(ClearNetHooks(), "qparams was not written and is out of date");
  register_on(stranger);
  EXPECT_THAT(StderrOf(caffe2::ClearGlobalNetObservers), testing::HasSubstr("fitted no net"));
}

TEST_F(Registration, AUsersOwnHookMayMeetAnInitNet) {
  caffe2::AddGlobalNetObserverCreator([&](caffe2::NetBase* net) {
    return std::make_unique<RegisterQuantizationParamsNetObserver>(net, folder_ / "x.json");
  });
  EXPECT_TRUE(LiveNet(NetFrom(R"(op { type: "ConstantFill" output: "w" })")).net->Run());
  EXPECT_EQ(ParamsOn(Prepare(Twin())->net->GetOperators()[0]->debug_def()), MinMax({"x", 0}));
  EXPECT_ERROR(LiveNet{NegateThenRelu()}, "another net");
}

TEST_F(Registration, TheHookPassesOverFloatNetsAndFindsASubnetsDump) {
  WriteFile(folder_ / "x.then-0123abcd.json", "0 Sum 0 s 0 255\n");
  RegisterParamsOnNewNets(folder_ / "x.json");
  EXPECT_TRUE(LiveNet(NegateThenRelu()).Run({1}));
  EXPECT_EQ(ParamsOn(Prepare(Twin())->net->GetOperators()[3]->debug_def()), MinMax({"y", 1}));
  const auto subnet = Prepare(Int8Op("Sum", R"("x", "x")", "s"));
  EXPECT_EQ(ParamsOn(subnet->net->GetOperators()[0]->debug_def()).scale, 1);
  EXPECT_ERROR(Prepare(Int8Op("Relu", R"("x")", "stranger")), "another net");
}

}  // namespace
}  // namespace quantscope
