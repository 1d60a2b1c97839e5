#include "calibrate/cli/read_subject.h"

#include "quant/fail.h"

#ifdef QUANTSCOPE_CAFFE2
#include "calibrate/caffe2_subject.h"
#endif
#ifdef QUANTSCOPE_ONNX
#include "calibrate/onnx_subject.h"
#endif

namespace quantscope {

using std::filesystem::path;

#ifdef QUANTSCOPE_CAFFE2
std::unique_ptr<Subject> ReadCaffe2Subject(const path& init_net, const path& predict_net,
                                           std::string_view target) {
  return Caffe2Subject({convert::c2::ReadNet(init_net), convert::c2::ReadNet(predict_net)}, target);
}
#else
std::unique_ptr<Subject> ReadCaffe2Subject(const path&, const path&, std::string_view) {
  Fail("--init_net needs Caffe2 (pytorch 1.10), and this copy was built without it");
}
#endif

#ifdef QUANTSCOPE_ONNX
std::unique_ptr<Subject> ReadOnnxSubject(const path& model) {
  return OnnxSubject(convert::onnx::ReadModel(model));
}
#else
std::unique_ptr<Subject> ReadOnnxSubject(const path&) {
  Fail("--model needs ONNX Runtime, and this copy was built without it");
}
#endif

}  // namespace quantscope
