# The kernels' own code on CPU threads. This needs no CUDA.
quantscope_test(cuda_on_cpu_test
  SOURCES on_cpu_test.cc ${PROJECT_SOURCE_DIR}/ops/broadcast.cc
          ${PROJECT_SOURCE_DIR}/quant/cuda/counters.cc
  LIBRARIES quantscope::quant Threads::Threads)

if(NOT QUANTSCOPE_CUDA)
  return()
endif()

# The programs of scripts/gpu-bundle. They need a GPU but no Caffe2, so CTest leaves them out.
add_library(gpu_support STATIC EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/ops/broadcast.cc ${PROJECT_SOURCE_DIR}/ops/gemm/plan.cc)
target_link_libraries(gpu_support PUBLIC
  quantscope::cuda CUDA::cudart_static CUDA::cublas fmt::fmt)

add_executable(gpu_test EXCLUDE_FROM_ALL gpu_test.cc)
target_link_libraries(gpu_test PRIVATE gpu_support GTest::gtest)

add_executable(gpu_bench EXCLUDE_FROM_ALL gpu_bench.cc cub_peer.cu)
target_link_libraries(gpu_bench PRIVATE gpu_support)

if(TARGET quantscope::caffe2_cuda)
  target_compile_definitions(ops_link_test PRIVATE QUANTSCOPE_CUDA)
endif()
