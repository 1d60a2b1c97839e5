// One machine's share of a calibration.
#pragma once

#include <cstdint>
#include <string>

namespace quantscope {

struct Shard {
  int index = 0;
  int count = 1;

  // "I/N" with 0 <= I < N, or "auto" for the rank that torchrun, Open MPI, MPICH or srun gave
  // this process.
  static Shard Parse(const std::string& text);

  bool Holds(int64_t batch_index) const { return batch_index % count == index; }
  std::string FileName() const;
};

}  // namespace quantscope
