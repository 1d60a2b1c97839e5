// Dumps on disk. A name that ends in .json is written in our own format, any other as text.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "quant/choose.h"
#include "quant/dump.h"
#include "quant/text_format.h"

namespace quantscope {

bool IsJsonName(const std::filesystem::path& path);

// Takes either format, whatever the name. Throws Error with the file and line.
Dump ReadDump(const std::filesystem::path& path);
Dump ParseDump(std::string bytes, const std::string& source);

// Replaces the file atomically.
void WriteDump(const Dump& dump, const std::filesystem::path& path, const TextOptions& text = {});

// The sum of several dumps of one net, holding two in memory at a time. Throws Error, naming both
// files, if two of them overlap, and warns of those that cannot be checked.
Dump MergeDumps(std::span<const std::filesystem::path> paths);

// Parameters for one tensor of `dump`. A range alone supports no method but min-max.
QuantParams Choose(const Dump& dump, const TensorRecord& tensor, ChooseOptions options);
std::vector<QuantParams> ChooseAll(const Dump& dump, const ChooseOptions& options);

}  // namespace quantscope
