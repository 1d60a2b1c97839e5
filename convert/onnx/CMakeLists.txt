set(generated ${PROJECT_BINARY_DIR}/generated)
set(format ${generated}/convert/onnx/format.pb)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${format}.cc ${format}.h
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/format.proto
  DEPENDS format.proto)
install(FILES ${format}.h DESTINATION include/quantscope/convert/onnx)

# Generated code is a target of its own, so that linters never see it.
add_library(quantscope_onnx_format OBJECT ${format}.cc)
set_target_properties(quantscope_onnx_format PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(quantscope_onnx_format SYSTEM PRIVATE ${generated})
target_link_libraries(quantscope_onnx_format PRIVATE protobuf::libprotobuf)

quantscope_library(onnx
  $<TARGET_OBJECTS:quantscope_onnx_format>
  backend.cc
  cost.cc
  describe.cc
  external_data.cc
  model.cc
  node_runtime.cc
  nodes.cc
  ort_message.cc
  read_graph.cc
  session.cc
  tensors.cc
  upgrade.cc
  write_model.cc
  write_weights.cc)
target_include_directories(quantscope_onnx SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(quantscope_onnx
  PUBLIC quantscope::convert $<BUILD_INTERFACE:protobuf::libprotobuf>
  PRIVATE quantscope::onnxruntime)
