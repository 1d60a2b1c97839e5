find_package(dnnl REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(quantscope_int8 OBJECT
  compare.cc convert.cc cost.cc engine.cc equalize.cc fit.cc graph.cc grid.cc import.cc init_net.cc
  lane.cc layout.cc lower.cc min_cut.cc patches.cc placement.cc plan.cc profile.cc ranges.cc
  recognize.cc rounding.cc samples.cc sensitivity.cc simplify.cc strands.cc traits.cc user_net.cc
  window.cc)
target_include_directories(quantscope_int8 PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(quantscope_int8 PRIVATE
  quantscope::caffe2 DNNL::dnnl fmt::fmt OpenMP::OpenMP_CXX)
target_compile_options(quantscope_int8 PRIVATE -fno-math-errno)
quantscope_precompile(quantscope_int8 ATen/ATen.h caffe2/core/operator.h fmt/format.h ranges)

target_sources(quantscope_calibrate PRIVATE $<TARGET_OBJECTS:quantscope_int8>)
target_link_libraries(quantscope_calibrate PRIVATE DNNL::dnnl)
