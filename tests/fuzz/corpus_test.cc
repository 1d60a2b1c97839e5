// Replays the corpus, which holds the fuzzer's seeds and what it has found, and seeded mutations.

#include <random>

#include "tests/fuzz/parsers.h"
#include "tests/support/files.h"

namespace quantscope {
namespace {

TEST(Corpus, NoInputBreaksAParser) {
  std::mt19937 random(11);
  int seeds = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(QUANTSCOPE_CORPUS)) {
    if (!entry.is_regular_file()) continue;
    SCOPED_TRACE(entry.path());
    const auto check =
        entry.path().parent_path().filename() == "npy" ? fuzz::CheckArray : fuzz::CheckDump;
    const std::string bytes = ReadFile(entry.path(), SIZE_MAX);
    const bool accepted = check(bytes);
    if (entry.path().filename().string().starts_with("seed")) {
      EXPECT_TRUE(accepted);
      ++seeds;
    }
    for (int trial = 0; trial < 300; ++trial) {
      std::string mutant = bytes;
      mutant.replace(random() % bytes.size(), random() % 3, bytes, random() % bytes.size(),
                     random() % 6);
      EXPECT_NO_THROW(check(mutant)) << mutant;
    }
  }
  EXPECT_GE(seeds, 3);
}

TEST(Npy, ClaimsPastTheLimitsAreRefused) {
  const auto open = [](const std::string& header, uint32_t length) {
    std::string bytes =
        std::string("\x93NUMPY\2\0", 8) + std::string(reinterpret_cast<char*>(&length), 4) + header;
    size_t at = 0;
    NpyReader(
        [&](char* to, size_t size) { return bytes.copy(to, size, std::exchange(at, at + size)); },
        bytes.size(), "f");
  };
  const auto with_shape = [&](const std::string& shape) {
    const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (" + shape + ")}";
    open(header, header.size());
  };
  EXPECT_ERROR(open("", 4000000000), "f: its header claims 4000000000 bytes");
  EXPECT_ERROR(with_shape("1, 4294967296, 4294967296"), "larger than the limit");
  EXPECT_ERROR(with_shape("9223372036854775807,"), "it is cut off");
  EXPECT_ERROR(with_shape("-1,"), "no valid shape");
  EXPECT_ERROR(with_shape(""), "it is cut off");
}

}  // namespace
}  // namespace quantscope
