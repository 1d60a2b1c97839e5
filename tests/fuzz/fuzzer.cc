// libFuzzer's entry point. The corpus that it starts from decides which parser gets the work.

#include "tests/fuzz/parsers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(data, data + size);
  if (bytes.starts_with('\x93')) {
    quantscope::fuzz::CheckArray(bytes);
  } else {
    quantscope::fuzz::CheckDump(bytes);
  }
  return 0;
}
