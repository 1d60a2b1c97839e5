quantscope_test(corpus_test
  SOURCES corpus_test.cc ${PROJECT_SOURCE_DIR}/calibrate/samples/npy.cc
  LIBRARIES quantscope::quant)
target_compile_definitions(corpus_test PRIVATE QUANTSCOPE_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")
