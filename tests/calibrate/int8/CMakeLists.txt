quantscope_test(int8_test
  SOURCES convert_test.cc net_builder.cc normalize_test.cc placement_test.cc ranges_test.cc
          weights_test.cc
  LIBRARIES quantscope::calibrate)
set_target_properties(int8_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 3)

# What a CPU without VNNI computes.
add_test(NAME int8_test_avx2 COMMAND int8_test --gtest_filter=Shapes/*:RandomNets.Stay*)
set_tests_properties(int8_test_avx2 PROPERTIES ENVIRONMENT FBGEMM_ENABLE_INSTRUCTIONS=AVX2)
