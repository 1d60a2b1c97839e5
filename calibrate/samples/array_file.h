// Opens the arrays of an .npy or .npz file for streaming. Free of Caffe2.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "calibrate/samples/npy.h"

namespace quantscope {

struct ArrayFile {
  bool is_archive = false;
  // By their names in an archive; a lone array goes by its file's stem.
  std::map<std::string, NpyReader> arrays;
};

// Goes by the file's contents, not its extension. Throws Error naming the file.
ArrayFile OpenArrays(const std::filesystem::path& path);

}  // namespace quantscope
