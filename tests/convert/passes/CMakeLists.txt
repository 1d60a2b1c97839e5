# It links no runtime, which shows that the passes need none.
quantscope_test(passes_test
  SOURCES convert_test.cc evidence_test.cc gradients_test.cc min_cut_test.cc rounding_test.cc
          shapes_test.cc toy_net.cc
  LIBRARIES quantscope::convert Eigen3::Eigen)
set_target_properties(passes_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 4)
