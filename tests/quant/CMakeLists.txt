quantscope_test(quant_test
  SOURCES choose_test.cc dump_file_test.cc histogram_test.cc run_set_test.cc
  LIBRARIES quantscope::quant hwy::hwy)
