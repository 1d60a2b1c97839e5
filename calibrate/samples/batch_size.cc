#include "calibrate/samples/batch_size.h"

#include "calibrate/samples/input_adapter.h"
#include "convert/passes/independence.h"
#include "quant/log.h"

namespace quantscope {
namespace {

constexpr int64_t kMostSamples = 1024;
constexpr size_t kMostProbeBytes = size_t{256} << 20;

// 64, but fewer of large samples, whose activations would crowd memory, and more of tiny ones, on
// which a run's fixed cost would dominate.
int64_t UsualSize(const Batch& sample) {
  // In a sequence of indices each becomes a vector, and attention takes their number squared.
  constexpr int64_t kLongSequence = 16;
  constexpr size_t kBytesPerToken = 2048;
  size_t bytes = 1;
  for (const auto& [name, tensor] : sample) {
    const bool tokens = (tensor.type() == DataType::kInt64 || tensor.type() == DataType::kInt32) &&
                        tensor.size() >= kLongSequence;
    bytes = std::max(bytes, tokens ? tensor.size() * kBytesPerToken : tensor.bytes());
  }
  const size_t most = std::max<size_t>((size_t{2} << 20) / bytes, 1);
  const size_t fewest = std::min<size_t>((size_t{16} << 10) / bytes, kMostSamples);
  return std::clamp<int64_t>(64, fewest, most);
}

// The first samples of the data, up to `count`.
std::vector<Batch> Head(SampleFiles files, int64_t count, InputAdapter& adapter) {
  std::vector<Batch> batches;
  while (SampleCount(batches) < count) {
    std::optional<Batch> batch = files.Next();
    if (!batch) break;
    batches.push_back(adapter.Adapt(std::move(*batch)));
  }
  return batches;
}

}  // namespace

int64_t ChooseBatchSize(const SampleFiles& files, const Subject& subject) {
  InputAdapter adapter(subject);
  const auto head = [&](int64_t size, int64_t count) {
    return Head(files.Rewound(size), count, adapter);
  };
  const Batch sample = head(1, 1).front();
  if (files.total_samples() == 1 || SampleCount(sample) > 1) return 1;

  const auto net = subject.source().stored()->Load();
  const int64_t usual = UsualSize(sample);
  const std::vector<Batch> first = head(std::max<int64_t>(usual, 4), 4);
  if (convert::TreatsSamplesIndependently(*net, first)) return usual;
  if (convert::Accepts(*net, sample)) {
    if (usual > 1 && SampleCount(first[0]) > 1 && convert::Accepts(*net, first[0]) &&
        convert::HasDifferentSamples(first)) {
      LogWarning(
          "a sample's result depends on the others in its batch, so they run one at a time; "
          "--batch_size overrides that");
    }
    return 1;
  }

  std::vector<int64_t> sizes = subject.LikelyBatchSizes();
  for (int64_t size = 2; size <= 256; size += size < 16 ? 1 : size) sizes.push_back(size);
  sizes.push_back(files.total_samples());
  for (const int64_t size : sizes) {
    if (size > files.total_samples() || size * files.sample_bytes() > kMostProbeBytes) continue;
    if (convert::Accepts(*net, head(size, 1).front())) return size;
  }
  return 1;  // The run itself will say what is wrong.
}

}  // namespace quantscope
