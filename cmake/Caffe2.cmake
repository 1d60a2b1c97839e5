# Defines quantscope::caffe2 if QUANTSCOPE_CAFFE2_ROOT, or else Python's torch package, holds Caffe2.
# The installed package includes this file too.

set(_caffe2_root "${QUANTSCOPE_CAFFE2_ROOT}")
if(NOT _caffe2_root AND Python_EXECUTABLE)
  # Isolated mode, because pip hides the user's packages from a build through PYTHONPATH.
  # Later releases of PyTorch have Caffe2's headers without its code, or neither.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -I -c
            "import importlib.util as u, pathlib
site = pathlib.Path(u.find_spec('torch').origin).parents[1]
if any(site.glob('caffe2/python/caffe2_pybind11_state*')): print(site / 'torch')"
    OUTPUT_VARIABLE _caffe2_root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

if(EXISTS "${_caffe2_root}/include/caffe2/core/operator.h")
  set(QUANTSCOPE_FOUND_CAFFE2_ROOT "${_caffe2_root}")
  add_library(quantscope::caffe2 INTERFACE IMPORTED)
  target_include_directories(quantscope::caffe2 INTERFACE "${_caffe2_root}/include")
  target_link_libraries(quantscope::caffe2 INTERFACE
    "${_caffe2_root}/lib/libtorch_cpu.so" "${_caffe2_root}/lib/libc10.so")

  # A default build from the PyTorch source carries its own protobuf; conda-forge's does not.
  if(NOT EXISTS "${_caffe2_root}/include/google/protobuf")
    find_package(Protobuf REQUIRED)
    cmake_path(GET Protobuf_INCLUDE_DIR PARENT_PATH QUANTSCOPE_PROTOBUF_PREFIX)
    target_link_libraries(quantscope::caffe2 INTERFACE protobuf::libprotobuf)
  elseif(EXISTS "${_caffe2_root}/lib/libprotobuf.a")
    target_link_libraries(quantscope::caffe2 INTERFACE "${_caffe2_root}/lib/libprotobuf.a")
  endif()
elseif(QUANTSCOPE_CAFFE2_ROOT)
  message(FATAL_ERROR "QUANTSCOPE_CAFFE2_ROOT=${_caffe2_root} has no include/caffe2/core/operator.h")
else()
  message(STATUS "No Caffe2 found: building without the observers, the operators and Caffe2's int8 nets")
endif()
