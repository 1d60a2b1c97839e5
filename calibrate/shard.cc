#include "calibrate/shard.h"

#include <charconv>
#include <cstdlib>
#include <optional>

#include "quant/fail.h"

namespace quantscope {
namespace {

// Slurm gives rank 0 to the script of sbatch and the shell of salloc too, though no other rank runs
// them. They belong to no step, or to one with a reserved number near 2^32.
bool InSlurmJobWithoutSrun() {
  constexpr uint64_t kFirstReservedStep = 0xFFFFFFF0;
  const char* step = std::getenv("SLURM_STEP_ID");
  return std::getenv("SLURM_JOB_ID") != nullptr &&
         (step == nullptr || std::strtoull(step, nullptr, 10) >= kFirstReservedStep);
}

std::optional<std::string> Fraction(const char* rank, const char* size) {
  const char* index = std::getenv(rank);
  const char* count = std::getenv(size);
  if (index == nullptr || count == nullptr) return std::nullopt;
  return fmt::format("{}/{}", index, count);
}

std::string FromLauncher() {
  // The innermost launcher comes first, because its processes all inherit the outer one's rank.
  for (const auto& [rank, size] :
       {std::pair("RANK", "WORLD_SIZE"), std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        std::pair("PMI_RANK", "PMI_SIZE")}) {
    if (const auto fraction = Fraction(rank, size)) return *fraction;
  }
  if (InSlurmJobWithoutSrun()) {
    Fail("shard 'auto' is in a Slurm job but not under srun; start it with srun, or give I/N");
  }
  if (const auto fraction = Fraction("SLURM_PROCID", "SLURM_NTASKS")) return *fraction;
  Fail("shard 'auto' found no rank; start the command with mpirun, srun or torchrun, or give I/N");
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
