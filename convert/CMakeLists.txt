quantscope_library(convert graph/batch.cc graph/tensor.cc)
target_link_libraries(quantscope_convert PUBLIC quantscope::quant)

if(TARGET quantscope::onnxruntime)
  add_subdirectory(onnx)
endif()
