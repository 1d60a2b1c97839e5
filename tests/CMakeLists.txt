find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
add_custom_target(tests)
add_custom_target(benchmarks)

# quantscope_test(NAME SOURCES file... LIBRARIES target...): one GoogleTest program.
function(quantscope_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} EXCLUDE_FROM_ALL ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} fmt::fmt GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>) # Compiles sooner.
  add_test(NAME ${name} COMMAND ${name})
  add_dependencies(tests ${name})
endfunction()

# quantscope_benchmark(NAME SOURCES file... LIBRARIES target...): one Google Benchmark program.
function(quantscope_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} EXCLUDE_FROM_ALL ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} fmt::fmt benchmark::benchmark_main)
  add_dependencies(benchmarks ${name})
endfunction()

add_subdirectory(quant)
if(TARGET quantscope::caffe2)
  add_subdirectory(observers)
  add_subdirectory(ops)
endif()
if(TARGET quantscope::convert)
  add_subdirectory(convert)
endif()
add_subdirectory(cuda)
add_subdirectory(bench)
add_subdirectory(fuzz)
