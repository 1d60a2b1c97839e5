# Headers and the CMake package. Each library and program installs itself.
include(CMakePackageConfigHelpers)

# quantscope::quantscope stands for all that was built.
add_library(quantscope_all INTERFACE)
set_target_properties(quantscope_all PROPERTIES EXPORT_NAME quantscope)
foreach(part IN ITEMS quant report observers calibrate calibrate_caffe2 ops)
  if(TARGET quantscope_${part})
    target_link_libraries(quantscope_all INTERFACE quantscope_${part})
  endif()
endforeach()
install(TARGETS quantscope_all EXPORT quantscope)

install(DIRECTORY quant observers ops convert calibrate DESTINATION include/quantscope
        FILES_MATCHING PATTERN *.h PATTERN cli EXCLUDE)

set(package_dir lib/cmake/quantscope)
install(EXPORT quantscope NAMESPACE quantscope:: FILE Targets.cmake DESTINATION ${package_dir})
configure_file(cmake/quantscopeConfig.cmake.in quantscopeConfig.cmake @ONLY)
write_basic_package_version_file(quantscopeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/Caffe2.cmake ${PROJECT_BINARY_DIR}/quantscopeConfig.cmake
              ${PROJECT_BINARY_DIR}/quantscopeConfigVersion.cmake DESTINATION ${package_dir})
