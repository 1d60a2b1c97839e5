// The extension module `_caffe2`: observers, registration and calibration.

#include "python/bind_caffe2.h"

PYBIND11_MODULE(_caffe2, module) {
  pybind11::module_::import("quantscope._core");  // For its classes and its Error.
  quantscope::BindObservers(module);
  quantscope::BindSubject(module);
#ifdef QUANTSCOPE_TRANSLATE
  quantscope::BindTranslate(module);
#endif
}
