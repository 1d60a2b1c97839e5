find_package(glog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)

quantscope_library(quant
  bins.cc
  choose.cc
  count_kernel.cc
  deployment.cc
  distribution.cc
  dump.cc
  dump_file.cc
  file.cc
  histogram.cc
  json_fields.cc
  json_reader.cc
  json_writer.cc
  least_divergence.cc
  least_error.cc
  level_counter.cc
  linear_bins.cc
  log.cc
  packed_counts.cc
  params.cc
  range.cc
  run_set.cc
  shared_loop.cc
  tensor_view.cc
  text_reader.cc
  text_writer.cc
  warnings.cc)
target_link_libraries(quantscope_quant PRIVATE
  glog::glog hwy::hwy nlohmann_json::nlohmann_json simdjson::simdjson Threads::Threads)
# This vectorises their loops.
set_source_files_properties(bins.cc count_kernel.cc packed_counts.cc PROPERTIES COMPILE_OPTIONS -O3)
