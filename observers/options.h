// What to observe in a net, and where it goes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "quant/text_format.h"

namespace quantscope {

enum class Statistic {
  kHistogram,
  kMinMax,
  kColumnMax,  // For each column of a matrix, a histogram of its largest magnitude in each run.
};

struct ObserverOptions {
  // The dump file: our own format if it ends in .json, else text. Empty keeps the data in memory.
  std::filesystem::path path;
  Statistic statistic = Statistic::kHistogram;
  // Also writes NAME_1.EXT, NAME_2.EXT, ... after every so many runs; -1 for never.
  int dump_freq = -1;
  TextOptions text;

  // Shell patterns on blob names. With no include pattern, every blob is included.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  // The net's inputs. By default, whatever it reads without writing, except layers' weights.
  std::optional<std::vector<std::string>> inputs;

  int every_nth_run = 1;
  std::optional<int> channel_axis;  // Also keeps a histogram for each index along this axis.

  std::string op_filter;  // Observes only nets that have an operator of this type.
  bool mul_nets = false;  // Gives each copy of a net its own file.

  // How often `path` is rewritten while there is new data, which is what a crash can lose.
  double refresh_seconds = 20;

  // Throws Error, saying what is allowed, and also if `path` cannot be written.
  void Validate() const;
  bool Selects(const std::string& blob) const;

  bool operator==(const ObserverOptions&) const = default;
};

// A pattern also matches the name that it spells, brackets and all.
bool MatchesPattern(const std::string& pattern, const std::string& blob);

}  // namespace quantscope
