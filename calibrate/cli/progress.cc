#include "calibrate/cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <indicators/progress_bar.hpp>

namespace quantscope {

namespace option = indicators::option;

Progress::Progress(int64_t total_samples) : total_(total_samples) {
  if (isatty(STDERR_FILENO) == 0) return;
  bar_ = std::make_unique<indicators::ProgressBar>(
      option::BarWidth(30), option::ShowPercentage(true), option::ShowRemainingTime(true),
      option::Stream{std::cerr});
}

Progress::~Progress() {
  // Ends the line, so that an error starts on its own.
  if (bar_ && shown_percent_ >= 0 && !bar_->is_completed()) std::cerr << '\n';
}

void Progress::Show(int64_t samples_done) {
  const int64_t percent = 100 * samples_done / total_;
  if (!bar_ || std::exchange(shown_percent_, percent) == percent) return;
  bar_->set_option(option::PostfixText(fmt::format("{}/{} samples", samples_done, total_)));
  bar_->set_progress(percent);
}

}  // namespace quantscope
