#include "calibrate/shard.h"

#include <charconv>
#include <cstdlib>

#include "quant/fail.h"

namespace quantscope {
namespace {

std::string FromLauncher() {
  // Open MPI first: under Slurm, every process of an mpirun inherits one SLURM_PROCID.
  for (const auto& [rank, size] : {std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
                                   std::pair("SLURM_PROCID", "SLURM_NTASKS")}) {
    const char* index = std::getenv(rank);
    const char* count = std::getenv(size);
    if (index != nullptr && count != nullptr) return fmt::format("{}/{}", index, count);
  }
  Fail("shard 'auto' found no rank; start the command with mpirun or srun, or give I/N");
}

int WholeNumber(std::string_view text) {
  int number = -1;
  return std::from_chars(text.begin(), text.end(), number).ptr == text.end() ? number : -1;
}

}  // namespace

Shard Shard::Parse(const std::string& text) {
  const std::string fraction = text == "auto" ? FromLauncher() : text;
  const size_t slash = fraction.find('/');
  const Shard shard{WholeNumber(fraction.substr(0, slash)),
                    WholeNumber(fraction.substr(slash + 1))};
  if (shard.index < 0 || shard.index >= shard.count) {
    Fail("the shard is '{}'; allowed are auto, and I/N with I from 0 to N-1", fraction);
  }
  return shard;
}

std::string Shard::FileName() const {
  return fmt::format("histograms-{}-of-{}.json", index, count);
}

}  // namespace quantscope
