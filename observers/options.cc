#include "observers/options.h"

#include <fnmatch.h>

#include <algorithm>

#include "quant/fail.h"
#include "quant/file.h"

namespace quantscope {

bool MatchesPattern(const std::string& pattern, const std::string& blob) {
  return pattern == blob || fnmatch(pattern.c_str(), blob.c_str(), 0) == 0;
}

void ObserverOptions::Validate() const {
  text.Validate();
  if (dump_freq != -1 && dump_freq < 1) {
    Fail("dump_freq is {}; allowed are -1 for no periodic dumps, and 1 or more", dump_freq);
  }
  if (dump_freq != -1 && path.empty()) Fail("dump_freq needs a file to dump to");
  if (every_nth_run < 1) Fail("every_nth_run is {}; allowed are 1 or more", every_nth_run);
  if (!(refresh_seconds >= 0.001 && refresh_seconds <= 86400)) {
    Fail("refresh_seconds is {}; allowed are 0.001 to 86400", refresh_seconds);
  }
  if (channel_axis && statistic != Statistic::kHistogram) {
    Fail("channel_axis is allowed only with histograms");
  }
  if (!path.empty()) CheckWritable(path);
}

bool ObserverOptions::Selects(const std::string& blob) const {
  const auto matches = [&](const std::string& pattern) { return MatchesPattern(pattern, blob); };
  return (include.empty() || std::ranges::any_of(include, matches)) &&
         std::ranges::none_of(exclude, matches);
}

}  // namespace quantscope
