quantscope_library(convert graph/batch.cc graph/tensor.cc)
target_link_libraries(quantscope_convert PUBLIC quantscope::quant)

if(TARGET quantscope::onnxruntime)
  add_subdirectory(onnx)
endif()
# A Caffe2 that carries its own protobuf cannot share a source file with ours.
if(TARGET quantscope::onnx AND QUANTSCOPE_PROTOBUF_PREFIX)
  add_subdirectory(translate)
endif()
