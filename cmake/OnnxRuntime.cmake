# Defines quantscope::onnxruntime if ONNX Runtime, protobuf and its compiler are all found.

# Caffe2 may have chosen a protobuf already, and a process can hold only one. Recent releases need
# Abseil, which only their own package files know.
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf CONFIG QUIET)
endif()
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf MODULE QUIET)
endif()

# Distributions disagree on where the headers go, and not all of them have a package file.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime)

if(ONNXRUNTIME_INCLUDE_DIR AND ONNXRUNTIME_LIBRARY AND TARGET protobuf::protoc)
  add_library(quantscope::onnxruntime INTERFACE IMPORTED)
  target_include_directories(quantscope::onnxruntime INTERFACE ${ONNXRUNTIME_INCLUDE_DIR})
  target_link_libraries(quantscope::onnxruntime INTERFACE ${ONNXRUNTIME_LIBRARY})
else()
  message(STATUS "ONNX Runtime or protobuf was not found: building without ONNX support")
endif()
