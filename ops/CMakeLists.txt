find_package(dnnl REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# The layers of MKL that Caffe2 itself links; mkl_rt would add a dispatch to every call.
foreach(layer IN ITEMS intel_lp64 gnu_thread core)
  find_library(MKL_${layer} mkl_${layer} REQUIRED)
  list(APPEND mkl ${MKL_${layer}})
endforeach()
find_path(MKL_INCLUDE_DIR mkl_cblas.h REQUIRED)

quantscope_library(ops
  broadcast.cc operators.cc
  binomial/cpu.cc binomial/problem.cc
  gemm/cpu.cc gemm/onednn.cc gemm/plan.cc)
target_include_directories(quantscope_ops SYSTEM PRIVATE ${MKL_INCLUDE_DIR})
target_link_libraries(quantscope_ops
  PUBLIC quantscope::caffe2
  PRIVATE DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX ${mkl})
# At -O2, GCC leaves loops of unknown length scalar.
set_source_files_properties(binomial/cpu.cc gemm/cpu.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
# A program names no symbol of this library, so --as-needed would drop it and its operators.
target_link_options(quantscope_ops INTERFACE
  "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:$<TARGET_NAME:quantscope_ops>>,--pop-state")

if(TARGET quantscope::caffe2_cuda)
  target_sources(quantscope_ops PRIVATE operators_cuda.cc)
  target_link_libraries(quantscope_ops PRIVATE quantscope::caffe2_cuda)
endif()
