// Engine GUARDED beside Caffe2's own operators, and the guard beside the bare library call.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <random>

#include "caffe2/core/operator.h"
#include "ops/gemm/cpu.h"

namespace quantscope {
namespace {

using Work = std::function<void()>;

// The best seconds per call of each, taken in turns so that both meet the same noise.
std::array<double, 2> Race(const std::array<Work, 2>& rivals) {
  const auto time = [](const Work& work, int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
  };
  for (const Work& work : rivals) work();
  const double once = time(rivals[0], 1);
  const int calls = std::max(1, static_cast<int>(1e-3 / once));
  const int turns = std::clamp(static_cast<int>(0.1 / once), 3, 40);
  std::array best{1e9, 1e9};
  for (int turn = 0; turn < turns; ++turn) {
    for (const int i : {0, 1}) best[i] = std::min(best[i], time(rivals[i], calls));
  }
  return best;
}

float* Fill(caffe2::Workspace& workspace, const std::string& name, const Dims& dims) {
  caffe2::Tensor* tensor = BlobGetMutableTensor(workspace.CreateBlob(name), caffe2::CPU);
  tensor->Resize(dims);
  std::minstd_rand random(tensor->numel());
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::generate_n(tensor->mutable_data<float>(), tensor->numel(), [&] { return uniform(random); });
  return tensor->mutable_data<float>();
}

void CompareEngines(const std::string& type, const Dims& a, const Dims& b,
                    gemm::Transposes trans = {}) {
  caffe2::Workspace workspace;
  Fill(workspace, "a", a);
  Fill(workspace, "b", b);
  Fill(workspace, "bias", {b[0]});
  caffe2::OperatorDef def = caffe2::CreateOperatorDef(type, "", std::vector<std::string>{"a", "b"},
                                                      std::vector<std::string>{"out"});
  if (type == "FC") def.add_input("bias");
  caffe2::AddArgument<int>("trans_a", trans.a, &def);
  caffe2::AddArgument<int>("trans_b", trans.b, &def);
  caffe2::AddArgument<int>("broadcast", 1, &def);
  const auto stock = caffe2::CreateOperator(def, &workspace);
  def.set_engine("GUARDED");
  const auto ours = caffe2::CreateOperator(def, &workspace);
  CAFFE_ENFORCE_EQ(ours->engine(), "GUARDED");

  const auto [theirs, mine] = Race({[&] { stock->Run(); }, [&] { ours->Run(); }});
  const auto shapes = fmt::format("{}{} x {}{}", a, trans.a ? "T" : "", b, trans.b ? "T" : "");
  fmt::println("{:<12} {:<36} {:>11.3f} {:>11.3f} {:>6.2f}x", type, shapes, theirs * 1e6,
               mine * 1e6, theirs / mine);
}

void CompareWithBareCall(int side) {
  caffe2::Workspace workspace;
  const Dims dims{side, side};
  float* a = Fill(workspace, "a", dims);
  float* b = Fill(workspace, "b", dims);
  float* out = Fill(workspace, "out", dims);

  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::stream stream(engine);
  const dnnl::memory::desc matrix(dims, dnnl::memory::data_type::f32, dnnl::memory::format_tag::ab);
  const dnnl::matmul bare({engine, matrix, matrix, matrix});
  const std::unordered_map<int, dnnl::memory> arguments{{DNNL_ARG_SRC, {matrix, engine, a}},
                                                        {DNNL_ARG_WEIGHTS, {matrix, engine, b}},
                                                        {DNNL_ARG_DST, {matrix, engine, out}}};
  gemm::CpuBackend backend(gemm::CpuBackend::Library::kOneDnn);
  const gemm::Plan plan = gemm::PlanGemm(dims, dims);
  const gemm::Operands<float> operands{.a = a, .b = b, .c = out, .out = out, .beta = 0};

  const auto [theirs, mine] =
      Race({[&] { bare.execute(stream, arguments); }, [&] { Run(plan, operands, backend); }});
  fmt::println("\nAt {}^3: bare oneDNN {:.2f} us, behind the guard {:.2f} us ({:+.1f}%)", side,
               theirs * 1e6, mine * 1e6, (mine / theirs - 1) * 100);
}

void CompareAll() {
  fmt::println("{:<49} {:>11} {:>11} {:>7}", "float32", "Caffe2 us", "GUARDED us", "ratio");
  for (const int64_t side : {1, 4, 16, 33, 40, 64, 100, 256, 777, 1024, 2048}) {
    CompareEngines("MatMul", {side, side}, {side, side});
  }
  CompareEngines("MatMul", {1024, 1024}, {1024, 1024}, {.a = true});
  CompareEngines("MatMul", {1024, 1024}, {1024, 1024}, {.b = true});
  for (const auto& [m, n, k] : {std::array<int64_t, 3>{1, 1000, 2048},
                                {1000, 1, 2048},
                                {1000, 1000, 1},
                                {3136, 64, 576},
                                {7, 3001, 129}}) {
    CompareEngines("MatMul", {m, k}, {k, n});
  }
  for (const int64_t rows : {1, 4, 64, 512}) CompareEngines("FC", {rows, 2048}, {1000, 2048});
  CompareEngines("FC", {32, 84}, {10, 84});
  CompareEngines("BatchMatMul", {8, 2, 2}, {8, 2, 2});
  CompareEngines("BatchMatMul", {1000, 4, 4}, {1000, 4, 4});
  CompareEngines("BatchMatMul", {96, 128, 64}, {96, 128, 64}, {.b = true});
  CompareEngines("BatchMatMul", {16, 1, 32, 32}, {12, 32, 32});
  CompareWithBareCall(256);
}

// Shapes that nothing was tuned to: each side is log-uniform in [1, 1024].
void CompareRandomShapes(int count) {
  std::mt19937 random(count);
  const auto side = [&](double bits) {
    return static_cast<int64_t>(std::exp2(std::uniform_real_distribution(0.0, bits)(random)));
  };
  for (int i = 0; i < count; ++i) {
    const bool batched = i % 3 == 0;
    const double bits = batched ? 7 : 10;
    const int64_t m = side(bits), n = side(bits), k = side(bits);
    const gemm::Transposes trans{random() % 2 == 0, random() % 2 == 0};
    Dims a = trans.a ? Dims{k, m} : Dims{m, k};
    Dims b = trans.b ? Dims{n, k} : Dims{k, n};
    if (batched) {
      a.insert(a.begin(), side(8));
      b.insert(b.begin(), a[0]);
    }
    CompareEngines(batched ? "BatchMatMul" : "MatMul", a, b, trans);
  }
}

}  // namespace
}  // namespace quantscope

// gemm_bench [COUNT]: the usual table, or COUNT random shapes.
int main(int argc, char** argv) {
  argc > 1 ? quantscope::CompareRandomShapes(std::stoi(argv[1])) : quantscope::CompareAll();
}
