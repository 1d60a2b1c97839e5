# Installed files find each other, then the libraries that they were built against.
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/lib $ORIGIN/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
if(TARGET quantscope::caffe2) # The setting above leaves out folders inside the checkout.
  list(APPEND CMAKE_INSTALL_RPATH ${QUANTSCOPE_FOUND_CAFFE2_ROOT}/lib)
endif()

# quantscope_library(NAME SOURCE...): an installed shared library, known outside as quantscope::NAME.
function(quantscope_library name)
  add_library(quantscope_${name} SHARED ${ARGN})
  add_library(quantscope::${name} ALIAS quantscope_${name})
  set_target_properties(quantscope_${name} PROPERTIES EXPORT_NAME ${name})
  # The headers ask for less than the sources, since nvcc reads some of them.
  target_compile_features(quantscope_${name} PUBLIC cxx_std_20)
  target_include_directories(quantscope_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:include/quantscope>)
  target_link_libraries(quantscope_${name} PRIVATE fmt::fmt)
  # conda-forge's libraries need the environment's libstdc++, which is newer than the compiler's.
  target_link_options(quantscope_${name} INTERFACE LINKER:--allow-shlib-undefined)
  install(TARGETS quantscope_${name} EXPORT quantscope LIBRARY DESTINATION lib)
endfunction()
