#include "convert/onnx/upgrade.h"

#include <algorithm>
#include <set>

#include "convert/onnx/nodes.h"
#include "quant/fail.h"

namespace quantscope::convert::onnx {
namespace {

constexpr int kNewOpset = 13;

// What is known of the tensors that a graph can see.
struct Scope {
  std::map<std::string, int> ranks;
  std::map<std::string, DataType> types;
  std::map<std::string, Tensor> constants;
  DataType usual_float = DataType::kFloat32;  // The guess for a tensor of undeclared type.
};

// Rewrites one graph, and through further instances its subgraphs.
class Upgrader {
 public:
  Upgrader(Model& model, GraphProto& graph, Names& names, Scope scope)
      : model_(model), graph_(graph), names_(names), scope_(std::move(scope)) {}

  void Run() {
    DropInitializersFromInputs(graph_);
    LearnDeclarations();
    read_ = NamesRead(graph_);
    google::protobuf::RepeatedPtrField<NodeProto> old;
    old.Swap(graph_.mutable_node());
    for (NodeProto& node : old) {
      for (GraphProto* body : MutableSubgraphs(node)) Upgrader(model_, *body, names_, scope_).Run();
      node_ = std::move(node);
      if (IsStandard(node_) && node_.output_size() > 0) Restate();
      *graph_.add_node() = std::move(node_);
    }
  }

 private:
  void LearnDeclarations() {
    for (const auto* values : {&graph_.input(), &graph_.value_info(), &graph_.output()}) {
      for (const ValueInfoProto& value : *values) {
        const Input declared = Declared(value);
        if (declared.dims) scope_.ranks.emplace(value.name(), declared.dims->size());
        if (declared.type != DataType::kOpaque) scope_.types[value.name()] = declared.type;
      }
    }
  }

  void Restate() {
    static const std::set<std::string_view> kWithoutSuccessor{"ATen", "ConstantFill", "GRUUnit",
                                                              "GivenTensorFill"};
    const int opset = Opset(model_);
    const std::string type = node_.op_type();
    if (kWithoutSuccessor.contains(type) ||
        (opset < 9 && (type == "Scan" || type == "MeanVarianceNormalization"))) {
      Refuse("it has no later form");
    } else if (type == "Constant") {
      if (const auto value = ConstantValue(node_)) scope_.constants[node_.output(0)] = *value;
    } else if (type == "Gemm" || type == "Flatten") {
      scope_.ranks[node_.output(0)] = 2;
    } else if (type == "Squeeze" || type == "Unsqueeze" || type == "ReduceSum") {
      MoveListToInput("axes");
    } else if (type == "Split") {
      MoveListToInput("split");
    } else if (type == "Softmax" || type == "LogSoftmax" || type == "Hardmax") {
      RestateSoftmax();
    } else if (type == "Dropout" && opset < 12) {
      RestateDropout(opset);
    } else if (type == "Clip" && opset < 11) {
      MoveNumberToInput("min");
      MoveNumberToInput("max");
    } else if (type == "Pad" && opset < 11) {
      MoveListToInput("pads");
      if (GetFloat(node_, "value", 0) == 0) RemoveAttribute(node_, "value");
      MoveNumberToInput("value");
    } else if (type == "Scatter") {
      node_.set_op_type("ScatterElements");
    } else if (type == "Upsample" || (type == "Resize" && opset < 11)) {
      RestateResizeByScales();
    } else if (type == "Resize") {
      RestateResize();
    } else if (type == "Slice" && opset < 10) {
      for (const char* name : {"starts", "ends", "axes"}) MoveListToInput(name);
    } else if (type == "DynamicSlice") {
      node_.set_op_type("Slice");
    } else if (type == "TopK" && opset < 10) {
      node_.add_input(Constant("k", Int64List({GetInt(node_, "k", 0)})));
      RemoveAttribute(node_, "k");
    } else if (type == "BatchNormalization" && opset < 9) {
      RestateBatchNormalization();
    } else if (type == "ImageScaler") {
      const Tensor bias = FloatList(GetFloats(node_, "bias"));
      Become("Add", {Times(In(0), "scale"), Floats("bias", bias.Reshaped({bias.size(), 1, 1}))});
    } else if (type == "Affine") {
      const Tensor beta = FloatScalar(GetFloat(node_, "beta", 0));
      Become("Add", {Times(In(0), "alpha"), Floats("beta", beta)});
    } else if (type == "ScaledTanh" || type == "ParametricSoftplus") {
      const std::string curve =
          Add(type == "ScaledTanh" ? "Tanh" : "Softplus", {Times(In(0), "beta")}).output(0);
      Become("Mul", {curve, Factor("alpha")});
    } else if (type == "Crop") {
      RestateCrop();
    } else if (type == "Scale") {
      Become("Mul", {In(0), Factor("scale")});
    }
    while (!node_.input().empty() && node_.input().rbegin()->empty()) {
      node_.mutable_input()->RemoveLast();
    }
  }

  void RestateSoftmax() {
    const int64_t axis = GetInt(node_, "axis", 1);
    Set(node_, "axis", -1);
    const auto rank = scope_.ranks.find(In(0));
    if (axis == -1 || (rank != scope_.ranks.end() && axis == rank->second - 1)) return;

    const std::string shape = Add("Shape", {In(0)}).output(0);
    NodeProto& flatten = Add("Flatten", {In(0)});
    Set(flatten, "axis", axis);
    NodeProto reshape = MakeNode("Reshape", {FreshName("rows"), shape}, {node_.output(0)});
    node_.set_input(0, flatten.output(0));
    node_.set_output(0, reshape.input(0));
    *graph_.add_node() = std::exchange(node_, std::move(reshape));
  }

  // The ratio matters only in training. Before opset 10 the mask had the input's type.
  void RestateDropout(int opset) {
    RemoveAttribute(node_, "ratio");
    if (opset >= 10 || node_.output_size() < 2) return;
    if (read_.contains(node_.output(1))) Refuse("its mask is used");
    for (ValueInfoProto& value : *graph_.mutable_value_info()) {
      if (value.name() != node_.output(1)) continue;
      value.mutable_type()->mutable_tensor_type()->set_elem_type(TensorProto::BOOL);
    }
  }

  // The nearest pixel was found by rounding down on axes that grow, and up on those that shrink.
  void RestateResizeByScales() {
    std::string input = In(0);
    std::string scales =
        node_.input_size() > 1 ? In(1) : Constant("scales", FloatList(GetFloats(node_, "scales")));
    const std::string mode = GetString(node_, "mode", "nearest");
    const auto set_rules = [&](NodeProto& resize, std::string_view rounding) {
      Set(resize, "mode", mode);
      Set(resize, "coordinate_transformation_mode", "asymmetric");
      Set(resize, "nearest_mode", rounding);
    };
    if (node_.op_type() == "Resize" && mode == "nearest" && MayShrink(scales)) {
      const std::string one = Constant("one", FloatScalar(1));
      NodeProto& shrink = Add("Resize", {input, "", Add("Min", {scales, one}).output(0)});
      set_rules(shrink, "ceil");
      input = shrink.output(0);
      scales = Add("Max", {scales, one}).output(0);
    }
    Become("Resize", {input, "", scales});
    set_rules(node_, "floor");
  }

  bool MayShrink(const std::string& scales) const {
    const auto known = scope_.constants.find(scales);
    return known == scope_.constants.end() || !known->second.is_float() ||
           std::ranges::any_of(known->second.floats(), [](float scale) { return scale < 1; });
  }

  void RestateResize() {
    // An input that does not apply had to be an empty tensor, and must now be left out.
    for (int index = 1; index < node_.input_size(); ++index) {
      const auto known = scope_.constants.find(In(index));
      if (known != scope_.constants.end() && known->second.size() == 0) node_.set_input(index, "");
    }
    if (GetString(node_, "coordinate_transformation_mode") != "tf_half_pixel_for_nn") return;
    if (GetString(node_, "mode", "nearest") != "nearest" ||
        GetString(node_, "nearest_mode") != "floor") {
      Refuse("tf_half_pixel_for_nn has a later form only with rounding down");
    }
    Set(node_, "coordinate_transformation_mode", "half_pixel");
    Set(node_, "nearest_mode", "round_prefer_ceil");
  }

  // Unless it is spatial, it has statistics for each element of a sample.
  void RestateBatchNormalization() {
    const bool spatial = GetInt(node_, "spatial", 1) != 0;
    RemoveAttribute(node_, "spatial");
    if (spatial) return;
    if (node_.output_size() > 1) Refuse("it is in training mode and not spatial");
    const std::string epsilon = Floats("epsilon", FloatScalar(GetFloat(node_, "epsilon", 1e-5F)));
    const std::string deviation = Add("Sqrt", {Add("Add", {In(4), epsilon}).output(0)}).output(0);
    const std::string factor = Add("Div", {In(1), deviation}).output(0);
    const std::string centred = Add("Sub", {In(0), In(3)}).output(0);
    Become("Add", {Add("Mul", {centred, factor}).output(0), In(2)});
  }

  // The border is left, top, right and bottom. A height and width replace the last two.
  void RestateCrop() {
    const Dims border = GetInts(node_, "border");
    const Dims size = GetInts(node_, "scale");
    if (border.size() != 4) Refuse("its border does not have four sides");
    const auto before_end = [](int64_t margin) { return margin > 0 ? -margin : INT64_MAX; };
    const Dims ends = size.size() == 2 ? Dims{border[1] + size[0], border[0] + size[1]}
                                       : Dims{before_end(border[3]), before_end(border[2])};
    Become("Slice", {In(0), Constant("starts", Int64List({border[1], border[0]})),
                     Constant("ends", Int64List(ends)), Constant("axes", Int64List({2, 3}))});
  }

  std::string Factor(const char* attribute) {
    return Floats(attribute, FloatScalar(GetFloat(node_, attribute, 1)));
  }

  std::string Times(const std::string& tensor, const char* attribute) {
    return Add("Mul", {tensor, Factor(attribute)}).output(0);
  }

  void MoveListToInput(const char* attribute) {
    const Dims values = GetInts(node_, attribute);
    RemoveAttribute(node_, attribute);
    node_.add_input(values.empty() ? "" : Constant(attribute, Int64List(values)));
  }

  void MoveNumberToInput(const char* attribute) {
    const AttributeProto* value = FindAttribute(node_, attribute);
    node_.add_input(value ? Floats(attribute, FloatScalar(value->f())) : "");
    RemoveAttribute(node_, attribute);
  }

  const std::string& In(int index) const {
    if (index >= node_.input_size()) Refuse("it has too few inputs");
    return node_.input(index);
  }

  std::string FreshName(std::string_view role) {
    return names_.Fresh(fmt::format("{}_{}", node_.output(0), role));
  }

  std::string Constant(std::string_view role, const Tensor& value) {
    std::string name = FreshName(role);
    if (&graph_ == &model_.proto.graph()) {
      model_.weights[name] = value;
    } else {
      *graph_.add_initializer() = ToProto(value, name);
    }
    return name;
  }

  // A constant of the type of the node's first input.
  std::string Floats(std::string_view role, const Tensor& value) {
    const auto declared = scope_.types.find(In(0));
    const DataType type = declared == scope_.types.end() ? scope_.usual_float : declared->second;
    std::string name = Constant(role, value);
    if (type == DataType::kFloat32) return name;
    NodeProto& cast = Add("Cast", {name});
    Set(cast, "to", ToOnnxType(type));
    return cast.output(0);
  }

  // Adds a node before the one that is being restated.
  NodeProto& Add(std::string_view type, const std::vector<std::string>& inputs) {
    return *graph_.add_node() = MakeNode(type, inputs, {FreshName(type)});
  }

  void Become(const std::string& type, const std::vector<std::string>& inputs) {
    node_.set_op_type(type);
    node_.clear_attribute();
    node_.mutable_input()->Assign(inputs.begin(), inputs.end());
  }

  [[noreturn]] void Refuse(std::string_view reason) const {
    Fail("{}: the {} of opset {} that writes {:?} cannot be restated in opset {}, because {}",
         model_.source, node_.op_type(), Opset(model_), node_.output(0), kNewOpset, reason);
  }

  Model& model_;
  GraphProto& graph_;
  Names& names_;
  Scope scope_;
  std::unordered_set<std::string> read_;
  NodeProto node_;  // The one that is being restated.
};

// The floating-point type that holds most of the weights and inputs.
DataType UsualFloat(const Model& model) {
  std::map<DataType, int64_t> counts;
  for (const auto& [name, weight] : model.weights) counts[weight.type()] += weight.size();
  for (const Input& input : InputsOf(model)) ++counts[input.type];
  return std::ranges::max({DataType::kFloat32, DataType::kFloat16, DataType::kFloat64}, {},
                          [&](DataType type) { return counts[type]; });
}

}  // namespace

void UpgradeTo13(Model& model, const std::map<std::string, int>& known_ranks) {
  const int opset = Opset(model);
  if (opset >= kNewOpset) return;
  if (opset > 0 && opset < kOldestOpset) {
    Fail("{} has opset {}, and the oldest that can be read is {}", model.source, opset,
         kOldestOpset);
  }
  if (opset > 0 && !model.proto.functions().empty()) {
    Fail("{} has functions of opset {}, which cannot be restated in opset {}", model.source, opset,
         kNewOpset);
  }
  Model result = model;
  if (opset == 0) {
    result.proto.add_opset_import();
  } else {
    Names names(model);
    Scope scope{.ranks = known_ranks, .constants = model.weights, .usual_float = UsualFloat(model)};
    Upgrader(result, *result.proto.mutable_graph(), names, std::move(scope)).Run();
  }
  for (OperatorSetIdProto& imported : *result.proto.mutable_opset_import()) {
    if (IsStandardDomain(imported.domain())) imported.set_version(kNewOpset);
  }
  result.proto.set_ir_version(
      std::max(model.proto.ir_version(), MakeModel(kNewOpset).proto.ir_version()));
  model = std::move(result);
}

}  // namespace quantscope::convert::onnx
