find_package(gflags REQUIRED)

file(READ report_page.html page)
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"html(@page@)html\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report_page.html)
quantscope_library(report report.cc report_plot.cc)
target_include_directories(quantscope_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(quantscope_report PUBLIC quantscope::quant)

add_library(quantscope_command OBJECT cli/command.cc)
target_link_libraries(quantscope_command PUBLIC quantscope::report fmt::fmt gflags)

add_executable(quantscope cli/main.cc)
target_compile_definitions(quantscope PRIVATE QUANTSCOPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(quantscope PRIVATE quantscope_command)
install(TARGETS quantscope DESTINATION bin)

if(NOT TARGET quantscope::caffe2)
  return()
endif()

find_package(indicators REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_library(ZIP_LIBRARY zip REQUIRED)

set(feeding_sources
  calibration.cc gatherer.cc model.cc parallel.cc runner.cc sample_files.cc sample_reservoir.cc)
quantscope_library(calibrate array_file.cc npy.cc shard.cc ${feeding_sources})
target_link_libraries(quantscope_calibrate
  PUBLIC quantscope::observers quantscope::report
  PRIVATE OpenMP::OpenMP_CXX ${ZIP_LIBRARY})
# Files of one group are compiled as one, and so share the cost of Caffe2's headers.
set_target_properties(quantscope_calibrate PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${feeding_sources} PROPERTIES UNITY_GROUP feeding)
add_subdirectory(int8)

add_executable(quantscope-calibrate cli/calibrate_main.cc cli/progress.cc)
target_link_libraries(quantscope-calibrate PRIVATE
  quantscope_command quantscope::calibrate quantscope::ops indicators::indicators)
install(TARGETS quantscope-calibrate DESTINATION bin)
