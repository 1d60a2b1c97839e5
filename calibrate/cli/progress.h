#pragma once

#include <cstdint>
#include <memory>

namespace indicators {
class ProgressBar;
}

namespace quantscope {

// A bar on stderr if that is a terminal, and otherwise nothing.
class Progress {
 public:
  explicit Progress(int64_t total_samples);
  ~Progress();

  void Show(int64_t samples_done);

 private:
  int64_t total_;
  int64_t shown_percent_ = -1;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace quantscope
