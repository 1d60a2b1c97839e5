#include "convert/caffe2/describe.h"

#include "caffe2/proto/caffe2_legacy.pb.h"
#include "convert/caffe2/operators.h"
#include "convert/caffe2/traits.h"
#include "convert/graph/layers.h"

namespace quantscope::convert::c2 {
namespace {

// Reads "NAMEs", or else "NAME", or else "NAME_x" if there is one for every x in `sides`.
std::vector<int> ReadSpelling(const caffe2::OperatorDef& op, const std::string& name,
                              std::string_view sides, int count, int fallback) {
  std::vector<int> numbers = GetInts(op, name + "s");
  if (!numbers.empty()) return numbers;
  for (const char side : sides) {
    if (Has(op, name + '_' + side)) numbers.push_back(Get(op, name + '_' + side, 0));
  }
  if (Has(op, name) || numbers.size() != sides.size())
    numbers.assign(count, Get(op, name, fallback));
  return numbers;
}

std::optional<Window> ReadWindow(const caffe2::OperatorDef& op, int rank) {
  const int legacy_pad = Get(op, "legacy_pad", 0);
  Window window{.kernel = ReadSpelling(op, "kernel", "hw", rank, 0),
                .strides = ReadSpelling(op, "stride", "hw", rank, 1),
                .dilations = ReadSpelling(op, "dilation", "hw", rank, 1),
                .pads = ReadSpelling(op, "pad", "tlbr", 2 * rank, 0),
                .groups = Get(op, "group", 1),
                .channels_last = IsChannelsLast(op),
                .global = Get(op, "global_pooling", 0) != 0,
                .rounds_up = legacy_pad == caffe2::CAFFE_LEGACY_POOLING,
                .counts_padding = Get(op, "count_include_pad", 0) != 0};
  if (window.rank() != rank) return std::nullopt;
  if (legacy_pad != caffe2::SAME || window.global) return window;
  for (int axis = 0; axis < rank; ++axis) {  // Caffe2 would pad by a negative amount.
    if (window.kernel[axis] < window.strides[axis]) return std::nullopt;
  }
  window.padding = Window::Padding::kSameUpper;
  // With strides of 1, the padding is the same for every size of input.
  return AllEqual(window.strides, 1) ? window.On(Dims(rank, 1)) : window;
}

class Describer {
 public:
  Describer(const Graph& graph, const Uses& uses, const caffe2::OperatorDef& op, Node& node)
      : graph_(graph),
        uses_(uses),
        op_(op),
        type_(op.type()),
        traits_(TraitsOf(type_)),
        node_(node) {}

  void Run() {
    if (type_ == "Shape" || type_ == "Size" || type_ == "ConstantFill") node_.kind = Kind::kShape;
    if (node_.kind != Kind::kOther || !graph_.output(node_).is_float) return;
    node_.homogeneous = traits_.homogeneous;
    DescribeOperation();
    if (CanBeLayer(graph_, uses_, node_)) DescribeLayer();
  }

 private:
  const Value& operand(size_t index) const { return graph_.values[node_.inputs[index]]; }
  Tensor constant(size_t index) const {
    return index < node_.inputs.size() ? operand(index).contents : Tensor();
  }
  int rank() const { return graph_.output(node_).rank(); }
  int ChannelAxis() const { return IsChannelsLast(op_) ? kLastAxis : 1; }
  bool AllActivations() const {
    return std::ranges::all_of(node_.inputs,
                               [&](ValueId id) { return graph_.values[id].is_activation(); });
  }
  bool IsWindowed(const std::string& family) const {
    const int spatial = rank() - 2;
    return spatial >= 1 && spatial <= 3 &&
           (type_ == family || type_ == family + std::to_string(spatial) + "D");
  }

  void DescribeOperation() {
    if (traits_.elementwise) return DescribeElementwise();
    if (traits_.reshapes) return DescribeReshape();
    if (traits_.moves || type_.starts_with("SparseLengths")) return DescribeMove();
    if (type_ == "PRelu") {
      node_.kind = Kind::kElementwise;
      node_.axis = IsChannelsLast(op_) ? rank() - 1 : 1;
    } else if (type_ == "Concat") {
      const bool joins = AllActivations() && operand(0).rank() == rank() &&
                         (node_.outputs.size() < 2 || uses_.count(node_.outputs[1]) == 0);
      node_.kind = joins ? Kind::kConcat : Kind::kMove;
      node_.axis = JoinAxis(op_, rank());
    } else if (type_ == "Transpose" || type_ == "NCHW2NHWC" || type_ == "NHWC2NCHW") {
      DescribeTranspose();
    } else if (type_ == "Softmax") {
      node_.kind = Kind::kSoftmax;
      node_.keeps = Node::Keeps::kShape;
      node_.axes = AxesFrom(Get(op_, "axis", 1), rank());
    } else if (type_ == "ReduceSum" || type_ == "ReduceMean") {
      node_.kind = type_ == "ReduceSum" ? Kind::kReduceSum : Kind::kReduceMean;
      node_.axes = FromFront(GetInts(op_, "axes"), operand(0).rank());
      if (node_.axes.empty()) node_.axes = AxesFrom(0, operand(0).rank());
    } else if (AllActivations() &&
               (type_ == "BatchMatMul" ||
                (type_ == "MatMul" && operand(0).rank() == 2 && operand(1).rank() == 2))) {
      node_.kind = Kind::kMatMul;
      if (Get(op_, "trans_a", 0) != 0) node_.axes.push_back(0);
      if (Get(op_, "trans_b", 0) != 0) node_.axes.push_back(1);
    } else if (type_ == "LRN" || type_ == "InstanceNorm" || type_ == "GroupNorm") {
      node_.keeps = Node::Keeps::kShape;
    }
  }

  void DescribeElementwise() {
    if (Has(op_, "axis_str")) return;
    node_.kind = type_ == "Add"   ? Kind::kAdd
                 : type_ == "Sub" ? Kind::kSub
                 : type_ == "Mul" ? Kind::kMul
                 : type_ == "Div" ? Kind::kDiv
                                  : Kind::kElementwise;
    if (type_ == "Sum" && AllActivations()) node_.kind = Kind::kSum;
    if (node_.is_arithmetic() && Get(op_, "broadcast", 0) != 0)
      node_.axis = Get(op_, "axis", kNone);
  }

  void DescribeReshape() {
    node_.kind = Kind::kReshape;
    if (type_ == "Reshape") {
      node_.shape = caffe2::ArgumentHelper(op_).GetRepeatedArgument<int64_t>("shape");
      if (node_.inputs.size() == 2 && operand(1).is_constant) {
        std::ranges::copy(ToIntegers(constant(1)), std::back_inserter(node_.shape));
      }
      return;
    }
    node_.shape.assign(rank(), -1);
    if (type_ != "Flatten") node_.keeps = Node::Keeps::kRank;
    const bool keeps_first = type_ == "Flatten" ? Get(op_, "axis", 1) == 1
                                                : !std::ranges::contains(GetInts(op_, "dims"), 0);
    if (keeps_first && rank() > 0) node_.shape[0] = 0;
  }

  void DescribeMove() {
    const bool picks_rows = (type_ == "Gather" && Get(op_, "axis", 0) == 0) ||
                            type_ == "SparseLengthsSum" || type_ == "SparseLengthsMean";
    if (picks_rows && operand(0).is_float_constant() && operand(0).rank() == 2 &&
        graph_.output(node_).is_activation()) {
      node_.kind = Kind::kLookup;
      node_.weight = constant(0);
    } else if (traits_.moves) {
      node_.kind = Kind::kMove;
      node_.data_inputs = 1;
      if (type_ == "ChannelShuffle") node_.keeps = Node::Keeps::kShape;
      if (type_ == "PadImage" || type_ == "ResizeNearest" || type_ == "Split")
        node_.keeps = Node::Keeps::kRank;
    }
  }

  void DescribeTranspose() {
    node_.kind = Kind::kTranspose;
    node_.axes = FromFront(GetInts(op_, "axes"), rank());
    if (!node_.axes.empty()) return;
    std::vector<int>& axes = node_.axes = AxesFrom(0, rank());
    if (type_ == "Transpose") {  // It reverses any number of axes, so nothing is known of its rank.
      node_.kind = Kind::kMove;
    } else {
      std::rotate(axes.begin() + 1, type_ == "NCHW2NHWC" ? axes.begin() + 2 : axes.end() - 1,
                  axes.end());
    }
  }

  void DescribeLayer() {
    if (IsWindowed("Conv") || IsWindowed("MaxPool") || IsWindowed("AveragePool"))
      return DescribeWindowed();
    if (type_ == "FC" || type_ == "FCTransposed" || type_ == "MatMul" || type_ == "BatchMatMul")
      return DescribeProduct();
    if (type_ == "Relu") return MakeClamp(node_, kRelu);
    if (type_ == "Clip")
      return MakeClamp(node_, {Get(op_, "min", -HUGE_VALF), Get(op_, "max", HUGE_VALF)});
    if (type_ == "SpatialBN" && Get(op_, "is_test", 0) != 0) {
      node_.axis = ChannelAxis();
      MakeBatchNorm(node_, std::array{constant(1), constant(2), constant(3), constant(4)},
                    Get(op_, "epsilon", 1e-5F));
    } else if (type_ == "AffineChannel") {
      node_.axis = ChannelAxis();
      MakeChannelLayer(node_, Kind::kAffine, constant(1), constant(2));
    } else if (type_ == "LayerNorm" && node_.inputs.size() == 3 &&
               AxesFrom(Get(op_, "axis", 1), rank()).size() == 1) {
      node_.epsilon = Get(op_, "epsilon", 1e-5F);
      MakeChannelLayer(node_, Kind::kLayerNorm, constant(1), constant(2));
    }
  }

  void DescribeWindowed() {
    const std::optional<Window> window = ReadWindow(op_, rank() - 2);
    if (!window) return;
    if (!IsWindowed("Conv")) {
      node_.kind = IsWindowed("MaxPool") ? Kind::kMaxPool : Kind::kAveragePool;
    } else if (window->global || window->rounds_up) {
      return;
    } else {
      MakeMatrixLayer(node_, Kind::kConv,
                      constant(1).WithAxisMoved(window->channels_last ? rank() - 1 : 1, 1),
                      constant(2));
    }
    node_.window = *window;
  }

  void DescribeProduct() {
    const bool is_fc = type_.starts_with("FC");
    if (!is_fc && (constant(1).rank() != 2 || Get(op_, "trans_a", 0) != 0 || Has(op_, "axis_a") ||
                   Has(op_, "axis_b")))
      return;
    const int64_t rows = graph_.output(node_).dims.back();
    const int64_t columns = constant(1).size() / rows;
    const bool by_rows = is_fc ? type_ == "FC" : Get(op_, "trans_b", 0) != 0;
    const int axis = is_fc ? Get(op_, "axis", 1) : type_ == "MatMul" ? 1 : kLastAxis;
    if (axis < kLastAxis) return;
    node_.axis = axis;
    MakeMatrixLayer(node_, Kind::kFC,
                    by_rows ? constant(1).Reshaped({rows, columns})
                            : constant(1).Reshaped({columns, rows}).WithAxisMoved(1, 0),
                    constant(2));
  }

  const Graph& graph_;
  const Uses& uses_;
  const caffe2::OperatorDef& op_;
  const std::string& type_;
  const Traits traits_;
  Node& node_;
};

}  // namespace

void DescribeNodes(const caffe2::NetDef& net, Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    if (node.origins.empty() || node.inputs.empty() || node.outputs.empty() ||
        graph.TouchesFrozen(node))
      continue;
    Describer(graph, uses, net.op(node.origins[0]), node).Run();
  }
}

}  // namespace quantscope::convert::c2
