quantscope_test(to_onnx_test SOURCES exporting.cc to_onnx_test.cc LIBRARIES quantscope::translate)
target_compile_definitions(to_onnx_test PRIVATE QUANTSCOPE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
