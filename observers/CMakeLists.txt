quantscope_library(observers
  caffe2_internals.cc
  collector.cc
  derivation_rules.cc
  derived_counts.cc
  dnnlowp_settings.cc
  dump_names.cc
  dump_writer.cc
  immediate_exit.cc
  name_claim.cc
  name_lock.cc
  net_hooks.cc
  net_layout.cc
  net_probe.cc
  net_recorder.cc
  net_tap.cc
  observation.cc
  operator_observers.cc
  options.cc
  output_observer.cc
  preload.cc
  range_matching.cc
  registration.cc
  registry.cc
  saver.cc
  tensor_recorder.cc
  weights.cc)
target_link_libraries(quantscope_observers
  PUBLIC quantscope::quant quantscope::caffe2
  PRIVATE Threads::Threads)
set_target_properties(quantscope_observers PROPERTIES OUTPUT_NAME quantscope) # The one to preload.
# Caffe2's headers take longer to compile than all these files together.
set_target_properties(quantscope_observers PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 14)

if(TARGET quantscope::caffe2_cuda)
  target_sources(quantscope_observers PRIVATE device_accumulator_cuda.cc)
  target_link_libraries(quantscope_observers PRIVATE quantscope::caffe2_cuda)
else()
  target_sources(quantscope_observers PRIVATE device_accumulator.cc)
endif()
