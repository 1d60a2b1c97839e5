if(TARGET quantscope::ops)
  find_package(dnnl REQUIRED)
  quantscope_benchmark(gemm_bench SOURCES gemm_bench.cc LIBRARIES quantscope::ops DNNL::dnnl)
endif()
