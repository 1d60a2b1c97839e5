find_package(OpenMP REQUIRED COMPONENTS CXX)
quantscope_test(ops_test
  SOURCES binomial_cpu_test.cc binomial_rule_test.cc gemm_test.cc
  LIBRARIES quantscope::ops hwy::hwy OpenMP::OpenMP_CXX)

# A program of its own, because it must name no symbol of the library.
quantscope_test(ops_link_test SOURCES link_test.cc LIBRARIES -Wl,--as-needed quantscope::ops)
