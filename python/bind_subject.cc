#include <pybind11/stl/filesystem.h>

#include "calibrate/caffe2_subject.h"
#include "python/bind_caffe2.h"

namespace quantscope {

void BindSubject(pybind11::module_& module) {
  pybind11::module_::import("quantscope._calibration");  // For the class Subject.
  module.def("read_net", [](const std::filesystem::path& path) {
    return pybind11::bytes(convert::c2::ReadNet(path).SerializeAsString());
  });
  module.def("subject", [](const std::string& init_net, const std::string& predict_net,
                           const std::string& target) {
    return Caffe2Subject({ParseNet(init_net), ParseNet(predict_net)}, target);
  });
}

}  // namespace quantscope
