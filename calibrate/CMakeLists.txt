find_package(gflags REQUIRED)

file(READ report/page.html page)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"html(@page@)html\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.html)
quantscope_library(report
  drift/baseline.cc drift/drift.cc drift/drift_report.cc drift/range_use.cc report/html.cc
  report/plots.cc report/report.cc)
set_target_properties(quantscope_report PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 4)
target_include_directories(quantscope_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(quantscope_report PUBLIC quantscope::quant)

add_library(quantscope_command OBJECT cli/command.cc)
target_link_libraries(quantscope_command PUBLIC quantscope::report fmt::fmt gflags)

add_executable(quantscope cli/main.cc)
target_compile_definitions(quantscope PRIVATE QUANTSCOPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(quantscope PRIVATE quantscope_command)
install(TARGETS quantscope DESTINATION bin)

if(NOT TARGET quantscope::convert_caffe2 AND NOT TARGET quantscope::onnx)
  return()
endif()

find_package(indicators REQUIRED)

quantscope_library(calibrate
  calibration.cc given_histograms.cc output_folder.cc samples/array_file.cc samples/batch_size.cc
  samples/input_adapter.cc samples/npy.cc samples/sample_files.cc shard.cc subject.cc)
target_link_libraries(quantscope_calibrate
  PUBLIC quantscope::convert quantscope::report
  PRIVATE ${ZIP_LIBRARY})
set_target_properties(quantscope_calibrate PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)

add_executable(quantscope-calibrate cli/calibrate_main.cc cli/progress.cc cli/read_subject.cc)
target_link_libraries(quantscope-calibrate PRIVATE
  quantscope_command quantscope::calibrate indicators::indicators)
install(TARGETS quantscope-calibrate DESTINATION bin)

if(TARGET quantscope::onnx)
  quantscope_library(calibrate_onnx onnx_subject.cc)
  target_compile_definitions(quantscope_calibrate_onnx INTERFACE QUANTSCOPE_ONNX)
  target_link_libraries(quantscope_calibrate_onnx PUBLIC quantscope::calibrate quantscope::onnx)
  target_link_libraries(quantscope-calibrate PRIVATE quantscope::calibrate_onnx)
endif()

if(TARGET quantscope::convert_caffe2)
  quantscope_library(calibrate_caffe2 caffe2_gatherer.cc caffe2_subject.cc)
  set_target_properties(quantscope_calibrate_caffe2 PROPERTIES UNITY_BUILD ON)
  target_compile_definitions(quantscope_calibrate_caffe2 INTERFACE QUANTSCOPE_CAFFE2)
  target_link_libraries(quantscope_calibrate_caffe2
    PUBLIC quantscope::calibrate quantscope::convert_caffe2)
  target_link_libraries(quantscope-calibrate PRIVATE quantscope::calibrate_caffe2 quantscope::ops)
endif()

if(TARGET quantscope::translate)
  target_compile_definitions(quantscope_calibrate_caffe2 PRIVATE QUANTSCOPE_TRANSLATE)
  target_link_libraries(quantscope_calibrate_caffe2
    PRIVATE quantscope::calibrate_onnx quantscope::translate)
endif()
