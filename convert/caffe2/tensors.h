// Between Caffe2's blobs and our tensors, and Caffe2's errors and our messages.
#pragma once

#include <exception>
#include <string>

#include "caffe2/core/blob.h"
#include "caffe2/core/tensor.h"
#include "convert/graph/tensor.h"
#include "convert/parallel.h"

namespace quantscope::convert::c2 {

// The blob's numbers, which must outlive the result. Undefined if it holds anything else.
Tensor ViewOf(const caffe2::Blob* blob);

// Lets the blob use the tensor's memory, which must outlive that use. Throws Error, naming the
// blob, on a type that Caffe2 lacks.
void Lend(const Tensor& tensor, const std::string& name, caffe2::Blob& blob);

// Caffe2's message without its source position, operator listing and backtrace.
std::string Gist(const std::exception& error);

// While it lives, Caffe2, ATen and MKL start no threads from this one.
class SerialLibraries {
 public:
  SerialLibraries();
  ~SerialLibraries();
  SerialLibraries(const SerialLibraries&) = delete;
  SerialLibraries& operator=(const SerialLibraries&) = delete;

 private:
  int aten_threads_;  // ATen's first use on a thread would undo the next member, so it comes first.
  SerialOpenMp openmp_;
  int mkl_threads_ = 0;
};

}  // namespace quantscope::convert::c2
