find_package(Eigen3 QUIET NO_MODULE)
find_package(dnnl QUIET)
find_package(OpenMP QUIET COMPONENTS CXX)
find_library(ZIP_LIBRARY zip)
if(NOT (TARGET Eigen3::Eigen AND TARGET DNNL::dnnl AND TARGET OpenMP::OpenMP_CXX AND ZIP_LIBRARY))
  if(TARGET quantscope::caffe2)
    message(FATAL_ERROR "Calibration needs Eigen, oneDNN, OpenMP and libzip; see environment.yml")
  endif()
  message(STATUS "Eigen, oneDNN, OpenMP or libzip was not found: building without calibration")
  return()
endif()

# The graph and the passes. They know no runtime.
set(graph_sources
  evaluation.cc evidence.cc graph/arrays.cc graph/broadcast.cc graph/channels.cc
  graph/convolution.cc graph/layers.cc)
set(measuring_sources
  passes/compare.cc passes/gradients.cc passes/quiet_channels.cc passes/sensitivity.cc
  passes/statistics.cc)
set(rewriting_sources
  passes/channel_axes.cc passes/infer_shapes.cc passes/recognize_arithmetic.cc passes/simplify.cc)
set(ranging_sources
  passes/equalize.cc passes/linked_channels.cc passes/noise.cc passes/ranges.cc
  passes/rescale_edges.cc)
set(weight_sources
  passes/fit.cc passes/rounding.cc passes/weight_grids.cc passes/weight_storage.cc)
set(driving_sources
  convert.cc passes/draft.cc passes/explain.cc passes/judge.cc passes/placement.cc
  passes/search.cc)
set(plain_sources
  graph/batch.cc graph/graph.cc graph/layout.cc graph/tensor.cc graph/window.cc parallel.cc
  passes/independence.cc passes/min_cut.cc passes/samples.cc passes/user_choices.cc runtime.cc)
quantscope_library(convert)
# The files of a group are compiled as one, and so share the cost of Eigen's headers.
foreach(group IN ITEMS graph measuring rewriting ranging weight driving plain)
  target_sources(quantscope_convert PRIVATE ${${group}_sources})
  set_source_files_properties(${${group}_sources} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(quantscope_convert PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_link_libraries(quantscope_convert
  PUBLIC quantscope::quant
  PRIVATE DNNL::dnnl Eigen3::Eigen OpenMP::OpenMP_CXX)
target_compile_definitions(quantscope_convert PRIVATE EIGEN_DONT_PARALLELIZE)
# At -O2, GCC vectorises only loops of a known length. It vectorises a condition on floats only
# if no comparison may trap.
target_compile_options(quantscope_convert PRIVATE -fno-math-errno -fno-trapping-math -O3)

if(TARGET quantscope::caffe2)
  add_subdirectory(caffe2)
endif()
if(TARGET quantscope::onnxruntime)
  add_subdirectory(onnx)
endif()
# A Caffe2 that carries its own protobuf cannot share a source file with ours.
if(TARGET quantscope::onnx AND QUANTSCOPE_PROTOBUF_PREFIX)
  add_subdirectory(translate)
endif()
