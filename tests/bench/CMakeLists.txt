quantscope_benchmark(quant_bench SOURCES quant_bench.cc LIBRARIES quantscope::quant hwy::hwy)
if(TARGET quantscope::ops)
  find_package(dnnl REQUIRED)
  find_package(Eigen3 REQUIRED NO_MODULE)
  quantscope_benchmark(gemm_bench SOURCES gemm_bench.cc LIBRARIES quantscope::ops DNNL::dnnl)
  quantscope_benchmark(caffe2_costs_bench
    SOURCES caffe2_costs_bench.cc ../convert/caffe2/net_builder.cc
    LIBRARIES quantscope::convert_caffe2 Eigen3::Eigen)
endif()

add_library(hide_avx512 MODULE EXCLUDE_FROM_ALL hide_avx512.cc)
add_dependencies(benchmarks hide_avx512)
add_dependencies(tests hide_avx512)
