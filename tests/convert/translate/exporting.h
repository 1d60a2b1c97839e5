// Small Caffe2 nets written as text, and a check of their ONNX form against Caffe2's own results.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "convert/translate/to_onnx.h"

namespace quantscope::convert::translate {

// A line for each operator, such as "Conv x w -> y: kernel=3 strides=[1,2] order=NHWC alpha=0.5".
::caffe2::NetDef ParseOperators(const std::string& lines);

struct TestNet {
  // Weights are normal, or positive if their names start with "var".
  TestNet(const std::string& operators, const std::map<std::string, Dims>& weights = {});

  Exported Export(const Batch& sample) const;
  // Every blob that a run leaves a tensor of numbers in.
  Batch RunInCaffe2(const Batch& batch) const;
  // Exports on the first batch, and expects Caffe2's results on each of them.
  Exported ExpectSameResults(const std::vector<Batch>& batches) const;
  // The same for a net whose input is "x".
  Exported ExpectSameOn(const std::vector<Dims>& shapes) const;

  ::caffe2::NetDef init_net;
  ::caffe2::NetDef predict_net;
  std::vector<std::string> outputs{"y"};
};

std::vector<std::string> NodeTypes(const Exported& exported);

}  // namespace quantscope::convert::translate
