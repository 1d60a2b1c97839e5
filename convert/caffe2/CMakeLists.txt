quantscope_library(convert_caffe2
  backend.cc
  cost.cc
  describe.cc
  engine.cc
  layout.cc
  model.cc
  node_runtime.cc
  read_graph.cc
  runner.cc
  tensors.cc
  traits.cc
  write_model.cc
  write_predict_net.cc
  write_weights.cc)
target_link_libraries(quantscope_convert_caffe2 PUBLIC quantscope::convert quantscope::observers)
# Files that are compiled as one share the cost of Caffe2's headers.
set_target_properties(quantscope_convert_caffe2 PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
