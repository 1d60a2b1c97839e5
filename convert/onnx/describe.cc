#include "convert/onnx/describe.h"

#include <cmath>

#include "convert/graph/layers.h"
#include "convert/onnx/nodes.h"

namespace quantscope::convert::onnx {
namespace {

std::vector<int> Numbers(const NodeProto& node, std::string_view name, size_t count, int fallback) {
  const Dims numbers = GetInts(node, name, Dims(count, fallback));
  return {numbers.begin(), numbers.end()};
}

std::optional<Window> ReadWindow(const NodeProto& node, std::vector<int> kernel) {
  const size_t rank = kernel.size();
  Window window{.kernel = std::move(kernel),
                .strides = Numbers(node, "strides", rank, 1),
                .dilations = Numbers(node, "dilations", rank, 1),
                .pads = Numbers(node, "pads", 2 * rank, 0),
                .groups = static_cast<int>(GetInt(node, "group", 1)),
                .global = node.op_type().starts_with("Global"),
                .rounds_up = GetInt(node, "ceil_mode", 0) != 0,
                .counts_padding = GetInt(node, "count_include_pad", 0) != 0};
  const std::string auto_pad = GetString(node, "auto_pad");
  if (auto_pad == "VALID") window.pads.assign(2 * rank, 0);
  if (!auto_pad.starts_with("SAME")) return window;
  for (size_t axis = 0; axis < rank; ++axis) {  // Runtimes disagree on what the padding is then.
    if (window.kernel[axis] < window.strides[axis] || window.dilations[axis] > 1)
      return std::nullopt;
  }
  window.padding =
      auto_pad == "SAME_UPPER" ? Window::Padding::kSameUpper : Window::Padding::kSameLower;
  return window;
}

class Describer {
 public:
  Describer(const Graph& graph, const Uses& uses, const NodeProto& proto, Node& node)
      : graph_(graph), uses_(uses), proto_(proto), node_(node) {}

  void Run() {
    if (Is({"Identity"}) || IsIdleDropout()) {
      node_.kind = Kind::kIdentity;
      node_.inputs.resize(1);
      node_.outputs.resize(1);
    }
    if (node_.kind != Kind::kOther || !graph_.output(node_).is_float) return;
    node_.homogeneous = Is({"LeakyRelu", "PRelu"});
    DescribeOperation();
    if (CanBeLayer(graph_, uses_, node_)) DescribeLayer();
  }

 private:
  bool Is(std::initializer_list<std::string_view> types) const {
    return std::ranges::contains(types, proto_.op_type());
  }
  int rank() const { return graph_.output(node_).rank(); }
  const Value& operand(size_t index) const { return graph_.values[node_.inputs[index]]; }
  bool AllActivations() const {
    return std::ranges::all_of(node_.inputs,
                               [&](ValueId id) { return graph_.values[id].is_activation(); });
  }

  // By its position among the node's inputs, of which some may be left out.
  Tensor constant(int position) const {
    if (!HasInput(proto_, position)) return {};
    const auto skipped = std::count(proto_.input().begin(), proto_.input().begin() + position, "");
    return operand(position - skipped).contents;
  }

  Dims integers(int position) const { return ToIntegers(constant(position)); }

  bool IsIdleDropout() const {
    return Is({"Dropout"}) && (!HasInput(proto_, 2) || integers(2) == Dims{0}) &&
           (node_.outputs.size() == 1 || uses_.count(node_.outputs[1]) == 0);
  }

  void DescribeOperation() {
    if (Is({"Add", "Sub", "Mul", "Div"})) {
      node_.kind = Is({"Add"})   ? Kind::kAdd
                   : Is({"Sub"}) ? Kind::kSub
                   : Is({"Mul"}) ? Kind::kMul
                                 : Kind::kDiv;
    } else if (Is({"Abs", "Atan",     "Celu",       "Clip",        "Cos",       "Elu",
                   "Erf", "Exp",      "Gelu",       "HardSigmoid", "HardSwish", "LeakyRelu",
                   "Log", "Max",      "Mean",       "Min",         "Mish",      "Neg",
                   "Pow", "PRelu",    "Reciprocal", "Relu",        "Selu",      "Sigmoid",
                   "Sin", "Softplus", "Softsign",   "Sqrt",        "Sum",       "Swish",
                   "Tanh"})) {
      node_.kind = Is({"Sum"}) && node_.inputs.size() == 2 ? Kind::kAdd : Kind::kElementwise;
    } else if (Is({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})) {
      DescribeReshape();
    } else if (Is({"Transpose"})) {
      node_.axes = FromFront(GetInts(proto_, "perm"), rank());
      node_.kind = node_.axes.empty() ? Kind::kMove : Kind::kTranspose;
    } else if (Is({"Concat"})) {
      node_.kind = AllActivations() ? Kind::kConcat : Kind::kMove;
      node_.axis = FromFront(Dims{GetInt(proto_, "axis", 0)}, rank())[0];
    } else if (Is({"Softmax", "LogSoftmax"})) {
      node_.kind = Is({"Softmax"}) ? Kind::kSoftmax : Kind::kLogSoftmax;
      node_.axes = FromFront(Dims{GetInt(proto_, "axis", -1)}, rank());
      node_.keeps = Node::Keeps::kShape;
    } else if (Is({"ReduceMean", "ReduceSum"})) {
      DescribeReduction();
    } else if (Is({"MatMul"}) && AllActivations()) {
      node_.kind = Kind::kMatMul;
    } else if (Is({"Cast"}) && operand(0).is_float) {
      node_.kind = Kind::kIdentity;
    } else if (Is({"InstanceNormalization", "GroupNormalization", "LayerNormalization", "LRN"})) {
      node_.keeps = Node::Keeps::kShape;
    } else {
      DescribeMove();
    }
  }

  void DescribeReshape() {
    node_.kind = Kind::kReshape;
    node_.shape.assign(rank(), -1);
    if (Is({"Squeeze", "Unsqueeze"})) node_.keeps = Node::Keeps::kRank;
    if (Is({"Flatten"}) && GetInt(proto_, "axis", 1) == 1) node_.shape[0] = 0;
    if (!Is({"Reshape"}) || !operand(1).is_constant) return;
    node_.shape = integers(1);
    if (GetInt(proto_, "allowzero", 0) != 0) std::ranges::replace(node_.shape, 0, -1);
  }

  void DescribeReduction() {
    if (HasInput(proto_, 1) && !operand(1).is_constant) return;
    node_.kind = Is({"ReduceSum"}) ? Kind::kReduceSum : Kind::kReduceMean;
    node_.axes = FromFront(GetInts(proto_, "axes", integers(1)), operand(0).rank());
    if (node_.axes.empty() && GetInt(proto_, "noop_with_empty_axes", 0) == 0)
      node_.axes = AxesFrom(0, operand(0).rank());
  }

  void DescribeMove() {
    if (Is({"Gather"}) && GetInt(proto_, "axis", 0) == 0 && operand(0).is_float_constant() &&
        operand(0).rank() == 2 && graph_.output(node_).is_activation()) {
      node_.kind = Kind::kLookup;
      node_.weight = constant(0);
      return;
    }
    if (Is({"Pad", "Resize", "Slice", "Split"})) node_.keeps = Node::Keeps::kRank;
    const bool nearest = Is({"Resize"}) && GetString(proto_, "mode", "nearest") == "nearest";
    if (nearest || Is({"DepthToSpace", "Expand", "Gather", "GatherElements", "GatherND", "Pad",
                       "Slice", "SpaceToDepth", "Split", "Tile", "Trilu", "Where"})) {
      node_.kind = Kind::kMove;
      if (!Is({"Where"})) node_.data_inputs = 1;
    }
  }

  void DescribeLayer() {
    if (Is({"Conv", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"}))
      return DescribeWindowed();
    if (Is({"Gemm", "MatMul"})) return DescribeProduct();
    if (Is({"Relu"})) return MakeClamp(node_, kRelu);
    if (Is({"Clip"})) {
      const auto bound = [&](int position, double fallback) {
        return HasInput(proto_, position) ? constant(position).At(0) : fallback;
      };
      MakeClamp(node_, {bound(1, -kInfinity), bound(2, kInfinity)});
    } else if (Is({"BatchNormalization"}) && GetInt(proto_, "training_mode", 0) == 0 &&
               node_.outputs.size() == 1) {
      node_.axis = 1;
      MakeBatchNorm(node_, std::array{constant(1), constant(2), constant(3), constant(4)},
                    GetFloat(proto_, "epsilon", 1e-5F));
    } else if (Is({"LayerNormalization"}) &&
               AxesFrom(GetInt(proto_, "axis", -1), rank()).size() == 1 &&
               IsPerChannel(constant(1)) && constant(1).size() > 1 && IsPerChannel(constant(2))) {
      node_.epsilon = GetFloat(proto_, "epsilon", 1e-5F);
      MakeChannelLayer(node_, Kind::kLayerNorm, constant(1), constant(2));
    }
  }

  // Whether a constant, if it is given, varies along the output's last axis at most.
  bool IsPerChannel(const Tensor& tensor) const {
    return !tensor.defined() || tensor.size() == 1 || tensor.size() == tensor.dims().back();
  }

  void DescribeWindowed() {
    if (rank() < 3) return;
    const Dims kernel = Is({"Conv"}) ? Dims(operand(1).dims.begin() + 2, operand(1).dims.end())
                                     : GetInts(proto_, "kernel_shape", Dims(rank() - 2, 1));
    const std::optional<Window> window = ReadWindow(proto_, {kernel.begin(), kernel.end()});
    if (!window) return;
    node_.window = *window;
    if (Is({"Conv"})) return MakeMatrixLayer(node_, Kind::kConv, constant(1), constant(2));
    node_.kind = Is({"MaxPool", "GlobalMaxPool"}) ? Kind::kMaxPool : Kind::kAveragePool;
  }

  void DescribeProduct() {
    if (constant(1).rank() != 2 || GetInt(proto_, "transA", 0) != 0 || !IsPerChannel(constant(2)))
      return;
    const Tensor matrix =
        GetInt(proto_, "transB", 0) != 0 ? constant(1) : constant(1).WithAxisMoved(1, 0);
    node_.axis = kLastAxis;
    MakeMatrixLayer(node_, Kind::kFC, Scaled(matrix, GetFloat(proto_, "alpha", 1)),
                    Scaled(constant(2), GetFloat(proto_, "beta", 1)));
  }

  const Graph& graph_;
  const Uses& uses_;
  const NodeProto& proto_;
  Node& node_;
};

}  // namespace

void DescribeNodes(const Model& model, Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    const NodeProto& proto = model.proto.graph().node(node.origins[0]);
    if (IsStandard(proto) && !node.inputs.empty() && !node.outputs.empty())
      Describer(graph, uses, proto, node).Run();
  }
}

}  // namespace quantscope::convert::onnx
