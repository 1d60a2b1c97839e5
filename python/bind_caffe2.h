// The parts of the extension module `_caffe2`. Nets cross the boundary serialized.
#pragma once

#include <pybind11/pybind11.h>

#include "caffe2/proto/caffe2_pb.h"
#include "quant/error.h"

namespace quantscope {

inline caffe2::NetDef ParseNet(const std::string& bytes) {
  caffe2::NetDef net;
  if (!net.ParseFromString(bytes)) throw Error("the bytes are not a serialized Caffe2 NetDef");
  return net;
}

void BindObservers(pybind11::module_& module);
void BindSubject(pybind11::module_& module);
void BindTranslate(pybind11::module_& module);

}  // namespace quantscope
