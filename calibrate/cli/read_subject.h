// Reads a net for whichever runtimes this copy was built with. Each throws Error without its own.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "calibrate/subject.h"

namespace quantscope {

std::unique_ptr<Subject> ReadCaffe2Subject(const std::filesystem::path& init_net,
                                           const std::filesystem::path& predict_net,
                                           std::string_view target);

std::unique_ptr<Subject> ReadOnnxSubject(const std::filesystem::path& model);

}  // namespace quantscope
