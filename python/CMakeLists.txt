find_package(pybind11 REQUIRED)
set(package ${PROJECT_BINARY_DIR}/python/quantscope)

# quantscope_extension(NAME SOURCE...): one module of the package, compiled as one file.
function(quantscope_extension name)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  if(SKBUILD)
    install(TARGETS ${name} DESTINATION .)
  endif()
endfunction()

quantscope_extension(_core bind_drift.cc bind_dump.cc bind_histogram.cc core_module.cc)
target_compile_definitions(_core PRIVATE QUANTSCOPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE quantscope::report)

if(TARGET quantscope::calibrate)
  quantscope_extension(_calibration calibration_module.cc)
  target_compile_options(_calibration PRIVATE -O1)
  target_link_libraries(_calibration PRIVATE
    quantscope::calibrate $<TARGET_NAME_IF_EXISTS:quantscope::calibrate_onnx>)
endif()

if(TARGET quantscope::caffe2)
  quantscope_extension(_caffe2 bind_observers.cc bind_subject.cc caffe2_module.cc)
  # Caffe2's include folder holds an old pybind11, and would come before a system folder.
  set(own_includes ${CMAKE_CURRENT_BINARY_DIR}/include)
  file(MAKE_DIRECTORY ${own_includes})
  file(CREATE_LINK ${pybind11_INCLUDE_DIR}/pybind11 ${own_includes}/pybind11 SYMBOLIC)
  target_include_directories(_caffe2 SYSTEM BEFORE PRIVATE ${own_includes})
  target_compile_options(_caffe2 PRIVATE -O1)
  target_link_libraries(_caffe2 PRIVATE quantscope::calibrate_caffe2)
endif()

if(TARGET quantscope::translate)
  target_sources(_caffe2 PRIVATE bind_translate.cc)
  target_compile_definitions(_caffe2 PRIVATE QUANTSCOPE_TRANSLATE)
  target_link_libraries(_caffe2 PRIVATE quantscope::translate)
endif()

if(TARGET quantscope::cuda)
  quantscope_extension(_cuda cuda_module.cc)
  target_link_libraries(_cuda PRIVATE quantscope::cuda)
  if(TARGET quantscope::observers) # Without Caffe2's include folder, for the reason above.
    target_compile_definitions(_cuda PRIVATE QUANTSCOPE_CAFFE2)
    target_link_libraries(_cuda PRIVATE $<LINK_ONLY:quantscope::observers>)
  endif()
endif()

# The build tree holds an importable package whose Python files are links to the sources.
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/quantscope
     quantscope/*.py quantscope/*.pyi quantscope/py.typed)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/quantscope/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
