quantscope_benchmark(quant_bench SOURCES quant_bench.cc LIBRARIES quantscope::quant hwy::hwy)
if(TARGET quantscope::ops)
  find_package(dnnl REQUIRED)
  quantscope_benchmark(gemm_bench SOURCES gemm_bench.cc LIBRARIES quantscope::ops DNNL::dnnl)
endif()

add_library(hide_avx512 MODULE EXCLUDE_FROM_ALL hide_avx512.cc)
add_dependencies(benchmarks hide_avx512)
add_dependencies(tests hide_avx512)
