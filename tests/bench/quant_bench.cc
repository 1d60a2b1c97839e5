// The C++ interface on one thread: every element type, layout, SIMD target and chooser, and dumps.

// Before Highway, so that it lists the targets that the kernel has.
#include "quant/simd_targets.h"

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <hwy/base.h>
#include <hwy/targets.h>

#include "quant/dump_file.h"
#include "quant/range.h"
#include "quant/tensor_view.h"
#include "tests/support/values.h"

namespace quantscope {
namespace {

constexpr int64_t kValues = 1 << 20;

template <typename Work>
void Time(const std::string& name, int64_t values, Work&& work) {
  benchmark::RegisterBenchmark(
      name,
      [values, work = std::forward<Work>(work)](benchmark::State& state) mutable {
        for (auto _ : state) work();
        if (values != 0) state.SetItemsProcessed(state.iterations() * values);
      })
      ->Unit(benchmark::kMillisecond)
      ->UseRealTime();
}

template <typename T>
void TimeType(std::string_view name, ElementType type, const Values& source) {
  std::vector<T> values;
  for (const float value : source) values.push_back(hwy::ConvertScalarTo<T>(value));
  Time(fmt::format("type/{}", name), kValues,
       [=, histogram = Histogram()]() mutable { histogram.Add(values.data(), kValues, type); });
}

void TimeCounting() {
  const Values dense = Normals(kValues, 20);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    for (const auto& [name, values] :
         {std::pair("dense", dense), {"relu", Clamped(dense, 0, kInf)}}) {
      Time(fmt::format("target/{}/{}", hwy::TargetName(target), name), kValues,
           [target, values, histogram = Histogram()]() mutable {
             hwy::SetSupportedTargetsForTest(target);
             histogram.Add(values);
             hwy::SetSupportedTargetsForTest(0);
           });
    }
  }
  TimeType<hwy::float16_t>("float16", ElementType::kFloat16, dense);
  TimeType<hwy::bfloat16_t>("bfloat16", ElementType::kBFloat16, dense);
  TimeType<double>("float64", ElementType::kFloat64, dense);
  TimeType<int8_t>("int8", ElementType::kInt8, dense);
  TimeType<int16_t>("int16", ElementType::kInt16, dense);
  TimeType<int32_t>("int32", ElementType::kInt32, dense);
  TimeType<int64_t>("int64", ElementType::kInt64, dense);

  Time("layout/range_only", kValues, [=, range = Histogram()]() mutable {
    AddToRange(dense.data(), kValues, ElementType::kFloat32, range);
  });
  Time("layout/every_other", kValues / 2, [=, histogram = Histogram()]() mutable {
    AddTensor({dense.data(), ElementType::kFloat32, {{kValues / 2, 8}}}, histogram);
  });
  for (const int axis : {1, 3}) {
    Time(fmt::format("layout/64_channels_on_axis_{}", axis), kValues,
         [=, channels = std::vector<Histogram>()]() mutable {
           const std::array<int64_t, 4> shape = {4, 64, 64, 64};
           AddChannels(TensorView::Contiguous(dense.data(), ElementType::kFloat32, shape), axis,
                       channels);
         });
  }
}

void TimeChoosing() {
  const Histogram histogram = HistogramOf(Draw(std::student_t_distribution<float>(4), kValues));
  for (const Method method : {Method::kL2, Method::kL1, Method::kKl, Method::kPercentile}) {
    for (const int bits : {4, 8, 16}) {
      Time(fmt::format("choose/{}/{}_bits", NameOf(method), bits), 0,
           [=] { benchmark::DoNotOptimize(Choose(histogram, {method, {bits}})); });
    }
  }
}

void TimeDumps() {
  const auto dump = std::make_shared<Dump>(Dump{.fingerprint = "f"});
  const Values values = Normals(2 * kValues);
  for (int i = 0; i < 1000; ++i) {
    dump->tensors.push_back({{fmt::format("t{}", i), 1}, i, "Conv"});
    dump->tensors.back().histogram.Add(std::span(values).subspan(i * 1000, kValues));
  }
  for (const char* format : {"json", "txt"}) {
    const auto path =
        std::filesystem::temp_directory_path() / fmt::format("quantscope-bench.{}", format);
    const std::shared_ptr<void> cleanup(nullptr, [=](void*) { std::filesystem::remove(path); });
    WriteDump(*dump, path);
    Time(fmt::format("1000_tensors/write_{}", format), 0, [=] { WriteDump(*dump, path); });
    Time(fmt::format("1000_tensors/read_{}", format), 0, [path, cleanup] { ReadDump(path); });
  }
  Time("1000_tensors/choose_l2", 0, [=] { ChooseAll(*dump, {}); });
  Time("1000_tensors/merge", 0, [=, sum = *dump]() mutable { sum.Merge(*dump); });
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  quantscope::TimeCounting();
  quantscope::TimeChoosing();
  quantscope::TimeDumps();
  benchmark::RunSpecifiedBenchmarks();
}
