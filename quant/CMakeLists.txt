find_package(glog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)

quantscope_library(quant
  bins.cc
  choose.cc
  count_kernel.cc
  distribution.cc
  dump.cc
  dump_file.cc
  file.cc
  histogram.cc
  json_reader.cc
  json_writer.cc
  least_divergence.cc
  least_error.cc
  linear_bins.cc
  log.cc
  params.cc
  range.cc
  run_set.cc
  tensor_view.cc
  text_reader.cc
  text_writer.cc
  warnings.cc)
target_link_libraries(quantscope_quant PRIVATE
  glog::glog hwy::hwy nlohmann_json::nlohmann_json simdjson::simdjson)
set_source_files_properties(count_kernel.cc PROPERTIES COMPILE_OPTIONS -O3) # Vectorises its loops.
