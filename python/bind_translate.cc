#include <pybind11/stl/filesystem.h>

#include "convert/translate/from_onnx.h"
#include "python/bind_caffe2.h"

namespace quantscope {

void BindTranslate(pybind11::module_& module) {
  module.def("from_onnx", [](const std::filesystem::path& path) {
    const convert::translate::Imported nets = [&] {
      const pybind11::gil_scoped_release released;
      return convert::translate::FromOnnx(convert::onnx::ReadModel(path));
    }();
    return pybind11::make_tuple(pybind11::bytes(nets.init_net.SerializeAsString()),
                                pybind11::bytes(nets.predict_net.SerializeAsString()));
  });
}

}  // namespace quantscope
