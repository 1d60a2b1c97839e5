# Defines quantscope::cuda, our kernels, and quantscope::caffe2_cuda if Caffe2 was built for CUDA.
#
# The two use different CUDA runtimes. The kernels keep the compiler's to themselves, linked
# statically and hidden; code that includes Caffe2 binds to the older libraries that Caffe2 loads.
# Streams and device pointers belong to the driver, so they pass between the two.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
# nvcc 13 knows neither C++23 nor GCC 16, so the kernels use its own choice of host compiler.
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

quantscope_library(cuda
  quant/cuda/counters.cc quant/cuda/device_histogram.cu ops/binomial/cuda.cu ops/gemm/cuda.cu)
target_link_libraries(quantscope_cuda PUBLIC quantscope::quant PRIVATE CUDA::cudart_static)
target_include_directories(quantscope_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_options(quantscope_cuda PRIVATE LINKER:--exclude-libs,ALL)
# Without fused multiply-add the sampler rounds as it does on the CPU. A kernel that needs local
# memory has lost its registers, which is worth a warning.
target_compile_options(quantscope_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xptxas=-warn-lmem-usage,-warn-spills>")

set(_torch_lib "${QUANTSCOPE_FOUND_CAFFE2_ROOT}/lib")
if(EXISTS "${_torch_lib}/libtorch_cuda.so")
  add_library(quantscope::caffe2_cuda INTERFACE IMPORTED)
  target_compile_definitions(quantscope::caffe2_cuda INTERFACE QUANTSCOPE_CUDA)
  target_link_libraries(quantscope::caffe2_cuda INTERFACE
    quantscope::caffe2 quantscope::cuda "${_torch_lib}/libtorch_cuda.so" "${_torch_lib}/libc10_cuda.so")
  foreach(name IN ITEMS cudart cublas curand)
    find_library(CAFFE2_${name} ${name} REQUIRED
                 PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES lib NO_DEFAULT_PATH)
    target_link_libraries(quantscope::caffe2_cuda INTERFACE ${CAFFE2_${name}})
  endforeach()
endif()
