quantscope_test(onnx_plumbing_test
  SOURCES external_data_test.cc model_test.cc nodes_test.cc session_test.cc upgrade_test.cc
  LIBRARIES quantscope::onnx)
set_target_properties(onnx_plumbing_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 3)
