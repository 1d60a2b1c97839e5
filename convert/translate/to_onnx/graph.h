// The ONNX graph that is being written, and which of its tensors holds each value of the net.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "convert/onnx/nodes.h"
#include "convert/translate/to_onnx.h"
#include "convert/translate/to_onnx/trace.h"

namespace quantscope::convert::translate::to_onnx {

// ONNX's layers take channels first. A channels-last net is turned only where it enters and leaves
// a run of them, so a value can be held in either layout, or in both.
enum class Layout {
  kOwn,            // As in the net.
  kChannelsFirst,  // With the net's last axis second.
};

using Tensors = std::vector<std::string>;

class Graph {
 public:
  Graph(const Trace& trace, const std::string& name);

  // The tensor that holds a value in this layout. It is made if there is none yet.
  std::string Get(const Value& value, Layout layout);
  // The layout in which the value was computed.
  Layout NativeLayout(const Value& value) const;
  bool Has(const Value& value) const { return native_.contains(&value); }
  // Says which tensor holds a value. One that holds no other yet is named after it.
  void Set(const Value& value, Layout layout, std::string tensor);
  // Declares that an axis always has the sample's length, if the value is an input.
  void FixAxis(const Value& value, int axis);

  // Their outputs and the constant get new names that start with `stem`.
  onnx::NodeProto& AddNode(const std::string& type, const Tensors& inputs, const std::string& stem,
                           int outputs = 1);
  std::string AddConstant(const Tensor& value, const std::string& stem);
  // ONNX, unlike Caffe2, lets no two nodes share a name.
  void NameNode(onnx::NodeProto& node, const std::string& name) {
    node.set_name(node_names_.Fresh(name));
  }

  // Declares the outputs. Throws Error if ONNX Runtime cannot load the result.
  Exported Finish() &&;

 private:
  onnx::GraphProto& proto() { return *result_.model.proto.mutable_graph(); }
  std::string NameFor(const Value& value, Layout layout);
  void DeclareOutput(const Value& value);

  const Trace& trace_;
  Exported result_;
  onnx::Names names_;
  onnx::Names node_names_;
  std::map<std::string, const Value*> owners_;  // The one value that gets each blob's name.
  std::map<std::pair<const Value*, Layout>, std::string> tensors_;
  std::map<const Value*, Layout> native_;
  std::map<std::string, std::string*> unnamed_;  // Outputs of nodes that hold no value yet.
};

}  // namespace quantscope::convert::translate::to_onnx
