quantscope_test(convert_caffe2_test
  SOURCES convert_test.cc net_builder.cc placement_test.cc ranges_test.cc simplify_test.cc
          weights_test.cc
  LIBRARIES quantscope::convert_caffe2 Eigen3::Eigen)
set_target_properties(convert_caffe2_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 3)

# What a CPU without VNNI computes.
add_test(NAME convert_caffe2_test_avx2
         COMMAND convert_caffe2_test --gtest_filter=Shapes/*:RandomNets.Stay*)
set_tests_properties(convert_caffe2_test_avx2 PROPERTIES ENVIRONMENT FBGEMM_ENABLE_INSTRUCTIONS=AVX2)
