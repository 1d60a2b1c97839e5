// An ONNX model as the subject of a calibration.
#pragma once

#include <memory>

#include "calibrate/subject.h"
#include "convert/onnx/model.h"

namespace quantscope {

std::unique_ptr<Subject> OnnxSubject(convert::onnx::Model model);

}  // namespace quantscope
