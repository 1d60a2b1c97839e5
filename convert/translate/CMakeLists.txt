set(from_onnx_sources
  from_onnx.cc from_onnx/inference.cc from_onnx/layers.cc from_onnx/math.cc from_onnx/operators.cc
  from_onnx/shapes.cc from_onnx/step.cc)
set(to_onnx_sources
  to_onnx.cc to_onnx/graph.cc to_onnx/layers.cc to_onnx/math.cc to_onnx/shapes.cc to_onnx/step.cc
  to_onnx/windows.cc)
quantscope_library(translate refusals.cc to_onnx/trace.cc ${from_onnx_sources} ${to_onnx_sources})
target_link_libraries(quantscope_translate
  PUBLIC quantscope::caffe2 quantscope::onnx PRIVATE quantscope::convert_caffe2)

# Each direction is compiled as one file, which shares the cost of the headers.
set_target_properties(quantscope_translate PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${from_onnx_sources} PROPERTIES UNITY_GROUP from_onnx)
set_source_files_properties(${to_onnx_sources} PROPERTIES UNITY_GROUP to_onnx)
target_compile_options(quantscope_translate PRIVATE -O1) # Compiles sooner.
