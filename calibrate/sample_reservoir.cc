#include "calibrate/sample_reservoir.h"

namespace quantscope {

void SampleReservoir::Load::Add(const Batch& batch) {
  for (const auto& [name, tensor] : batch) bytes += tensor.nbytes();
  samples += std::max<int64_t>(1, SampleCount(batch));
}

void SampleReservoir::Offer(Batch batch) {
  constexpr size_t kMaxBytes = size_t{64} << 20;
  constexpr int64_t kMaxSamples = 65536;
  if (offered_++ % stride_ != 0) return;
  load_.Add(batch);
  batches_.push_back(std::move(batch));
  while (batches_.size() > 1 && (load_.bytes > kMaxBytes || load_.samples > kMaxSamples)) {
    std::vector<Batch> all = std::exchange(batches_, {});
    load_ = {};
    for (size_t i = 0; i < all.size(); i += 2) load_.Add(batches_.emplace_back(std::move(all[i])));
    stride_ *= 2;
  }
}

}  // namespace quantscope
