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
# Ten files at a time share the cost of ATen's and Caffe2's headers.
set_target_properties(quantscope_int8 PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)

target_sources(quantscope_calibrate PRIVATE $<TARGET_OBJECTS:quantscope_int8>)
target_link_libraries(quantscope_calibrate PRIVATE DNNL::dnnl)
