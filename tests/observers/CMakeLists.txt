quantscope_test(observers_test
  SOURCES derivation_test.cc dumping_test.cc observation_test.cc registration_test.cc
  LIBRARIES quantscope::observers)
set_target_properties(observers_test PROPERTIES UNITY_BUILD ON)
