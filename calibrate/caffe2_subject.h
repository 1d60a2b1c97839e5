// A Caffe2 model as the subject of a calibration.
#pragma once

#include <memory>
#include <string_view>

#include "calibrate/subject.h"
#include "convert/caffe2/model.h"

namespace quantscope {

// `target` is the runtime that the int8 net is for: "caffe2" or "onnx". Throws Error.
std::unique_ptr<Subject> Caffe2Subject(convert::c2::Model model,
                                       std::string_view target = "caffe2");

}  // namespace quantscope
