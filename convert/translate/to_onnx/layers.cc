#include <algorithm>
#include <span>

#include "convert/translate/to_onnx/rules.h"

namespace quantscope::convert::translate::to_onnx {
namespace {

using RowFunction = std::function<std::string(const std::string& rows)>;

// An input as Caffe2's products see it: the axes before `axis` are rows, and the rest columns.
std::string Matrix(Step& step, int input, int axis, bool transposed) {
  const Value& value = step.input(input);
  const bool is_matrix = value.rank() == 2 && axis == 1;
  if (value.constant.defined() && (transposed || !is_matrix)) {
    const std::span dims(value.dims);
    const Tensor matrix =
        value.constant.Reshaped({Product(dims.first(axis)), Product(dims.subspan(axis))});
    return step.Constant(transposed ? matrix.WithAxisMoved(0, 1) : matrix);
  }
  const std::string matrix =
      is_matrix ? step.in(input) : step.Add("Flatten", {step.in(input)}, {{"axis", axis}});
  return transposed ? step.Add("Transpose", {matrix}) : matrix;
}

// For operators that treat all axes from `axis` on as one, which `function` gets as the last.
void FinishByRows(Step& step, const RowFunction& function) {
  const int axis = step.Axis("axis", 1);
  if (axis == step.rank() - 1) return step.Finish(function(step.in()));
  const std::string rows = function(Matrix(step, 0, axis, false));
  step.Finish(step.Add("Reshape", {rows, step.Add("Shape", {step.in()})}));
}

std::string Flat(Step& step, int input) { return step.AsColumn(input, 1); }

// An input with a number for each channel, shaped to broadcast over an image with channels first.
std::string PerChannel(Step& step, int input) {
  return step.AsColumn(input, std::max(step.rank() - 1, 1));
}

std::string ScaleAndShift(Step& step, const std::string& tensor) {
  const std::string scaled = step.Add("Mul", {tensor, PerChannel(step, 1)});
  return step.Add("Add", {scaled, PerChannel(step, 2)});
}

void FullyConnected(Step& step) {
  const int axis = step.Axis("axis", 1);
  const int weight_axis = step.Axis("axis_w", 1, 1);
  const bool has_output_rows = step.type() == "FC";
  if (axis == step.rank() - 1 && step.input(1).constant.defined()) step.FixAxis(axis);
  if (axis == 1) {
    const Tensors inputs{Matrix(step, 0, 1, false), Matrix(step, 1, weight_axis, false),
                         Flat(step, 2)};
    return step.Finish(step.Add("Gemm", inputs, {{"transB", has_output_rows}}));
  }
  std::string rows = step.in();
  if (axis != step.rank() - 1) {
    Dims shape(axis + 1, 0);
    shape.back() = -1;
    rows = step.Add("Reshape", {rows, step.List(shape)});
  }
  const std::string weights = Matrix(step, 1, weight_axis, has_output_rows);
  const std::string product = step.Add("MatMul", {rows, weights});
  step.Finish(step.Add("Add", {product, Flat(step, 2)}));
}

void MatMul(Step& step) {
  if (step.output().rank() != 2) Refuse("a result that is no matrix");
  const Tensors factors{Matrix(step, 0, step.Axis("axis_a", 1), step.Int("trans_a", 0) != 0),
                        Matrix(step, 1, step.Axis("axis_b", 1, 1), step.Int("trans_b", 0) != 0)};
  step.Finish(step.Add("MatMul", factors));
}

void BatchMatMul(Step& step) {
  const auto factor = [&](int input, const char* transposed) {
    const int rank = step.rank(input);
    if (rank < 2 || step.Int(transposed, 0) == 0) return step.in(input);
    const Tensor& constant = step.input(input).constant;
    if (constant.defined()) return step.Constant(constant.WithAxisMoved(rank - 1, rank - 2));
    return step.Add("Transpose", {step.in(input)}, {{"perm", Swapping(rank, rank - 1, rank - 2)}});
  };
  const std::string product = step.Add("MatMul", {factor(0, "trans_a"), factor(1, "trans_b")});
  const bool of_vectors = step.rank(0) == 1 && step.rank(1) == 1;
  step.Finish(of_vectors ? step.Add("Unsqueeze", {product, step.List({0})}) : product);
}

void DotProduct(Step& step) {
  if (step.rank() == 0) Refuse("scalars");
  const std::string products = step.Add("Mul", step.AllInputs(Layout::kOwn));
  if (step.rank() == 1) return step.Finish(products);
  step.Finish(
      step.Add("ReduceSum", {products, step.List(Range(1, step.rank()))}, {{"keepdims", 0}}));
}

// An operator that ONNX has too, on an image and on lists with a number for each channel.
void FinishOnImage(Step& step, const std::string& type, const Attributes& attributes) {
  const Layout layout = step.ImageLayout();
  step.Finish(step.Add(type, step.AllInputs(layout), attributes), layout);
}

Attribute Epsilon(const Step& step) { return {"epsilon", step.Float("epsilon", 1e-5F)}; }

void SpatialBN(Step& step) {
  if (step.Int("is_test", 0) == 0) Refuse("is_test=0");
  FinishOnImage(step, "BatchNormalization", {Epsilon(step)});
}

void InstanceNorm(Step& step) { FinishOnImage(step, "InstanceNormalization", {Epsilon(step)}); }

void LocalResponseNorm(Step& step) {
  FinishOnImage(step, "LRN",
                {{"size", step.Int("size", 0)},
                 {"alpha", step.Float("alpha", 0)},
                 {"beta", step.Float("beta", 0)},
                 {"bias", step.Float("bias", 1)}});
}

void AffineChannel(Step& step) {
  const Layout layout = step.ImageLayout();
  step.Finish(ScaleAndShift(step, step.in(0, layout)), layout);
}

void PRelu(Step& step) {
  const Layout layout = step.ImageLayout();
  step.Finish(step.Add("PRelu", {step.in(0, layout), PerChannel(step, 1)}), layout);
}

// Each group is normalised as if it were one channel.
void GroupNorm(Step& step) {
  const Layout layout = step.ImageLayout();
  const int64_t groups = step.Int("group", 32);
  const std::string image = step.in(0, layout);
  const Tensors inputs{step.Add("Reshape", {image, step.List({0, groups, -1})}),
                       step.Constant(onnx::FloatList(std::vector<float>(groups, 1))),
                       step.Constant(Tensor::Zeros({groups}))};
  const std::string normal = step.Add("InstanceNormalization", inputs, {Epsilon(step)});
  step.Finish(ScaleAndShift(step, step.Add("Reshape", {normal, step.Add("Shape", {image})})),
              layout);
}

void LayerNorm(Step& step) {
  FinishByRows(step, [&](const std::string& rows) {
    if (step.Int("elementwise_affine", 0) != 0) {
      return step.Add("LayerNormalization", {rows, Flat(step, 1), Flat(step, 2)}, {Epsilon(step)});
    }
    // ONNX's operator needs a scale for each element, which would fix the length of a row.
    const Attributes last{{"axes", Dims{-1}}};
    const std::string centred = step.Add("Sub", {rows, step.Add("ReduceMean", {rows}, last)});
    const std::string variance =
        step.Add("ReduceMean", {step.Add("Mul", {centred, centred})}, last);
    const std::string padded =
        step.Add("Add", {variance, step.Number(step.Float("epsilon", 1e-5F))});
    return step.Add("Div", {centred, step.Add("Sqrt", {padded})});
  });
}

void Softmax(Step& step) {
  FinishByRows(step, [&](const std::string& rows) { return step.Add("Softmax", {rows}); });
}

void ElementwiseLinear(Step& step) {
  FinishByRows(step, [&](const std::string& rows) {
    return step.Add("Add", {step.Add("Mul", {rows, step.in(1)}), step.in(2)});
  });
}

void Normalize(Step& step) {
  constexpr double kSmallestNorm = 1e-12;
  const std::string norm =
      step.Add("ReduceL2", {step.in()}, {{"axes", Dims{step.Axis("axis", -1)}}});
  step.Finish(step.Add("Div", {step.in(), step.Add("Max", {norm, step.Number(kSmallestNorm)})}));
}

// The bag that each of the rows belongs to, as a column: the number of bags that end at or before
// it.
std::string BagOfEachRow(Step& step, const std::string& lengths) {
  const auto filled = [&](const std::string& shape, int64_t value) {
    return step.Add("ConstantOfShape", {shape}, {{"value", onnx::Int64List({value})}});
  };
  const std::string first_axis = step.Constant(onnx::Int64List({0}).Reshaped({}));
  const std::string rows = step.Add("ReduceSum", {lengths});
  const Tensors marking{filled(step.Add("Add", {rows, step.List({1})}), 0),
                        step.Add("CumSum", {lengths, first_axis}),
                        filled(step.Add("Shape", {lengths}), 1)};
  const std::string ends =
      step.Add("ScatterElements", marking, {{"reduction", std::string("add")}});
  const std::string bags =
      step.Add("Slice", {step.Add("CumSum", {ends, first_axis}), step.List({0}), rows});
  return step.Add("Unsqueeze", {bags, step.List({1})});
}

// Sums runs of rows. The inputs are the rows, then any weights, any indices, and the lengths.
void EmbeddingBag(Step& step) {
  if (step.input().type != DataType::kFloat32) Refuse("type {}", NameOf(step.input().type));
  const auto for_each_row = [&](const std::string& list) {
    return step.rank() == 1 ? list
                            : step.Add("Unsqueeze", {list, step.List(Range(1, step.rank()))});
  };
  const int last = step.inputs() - 1;
  std::string rows = step.in();
  if (step.type().starts_with("Sparse")) rows = step.Add("Gather", {rows, step.in(last - 1)});
  if (step.type().ends_with("WeightedSum"))
    rows = step.Add("Mul", {rows, for_each_row(step.in(1))});

  const std::string lengths = step.InputAsInt64(last);
  const Tensors shape{step.Add("Shape", {lengths}), step.Add("Shape", {rows}, {{"start", 1}})};
  const std::string zeros = step.Add("ConstantOfShape", {step.Add("Concat", shape, {{"axis", 0}})});
  const std::string sums = step.Add("ScatterND", {zeros, BagOfEachRow(step, lengths), rows},
                                    {{"reduction", std::string("add")}});
  if (!step.type().ends_with("Mean")) return step.Finish(sums);
  const std::string counts = step.Cast(lengths, DataType::kInt64, DataType::kFloat32);
  step.Finish(step.Add("Div", {sums, for_each_row(step.Add("Max", {counts, step.Number(1)}))}));
}

}  // namespace

Rules LayerRules() {
  Rules rules{
      {"AffineChannel", AffineChannel},
      {"BatchMatMul", BatchMatMul},
      {"DotProduct", DotProduct},
      {"ElementwiseLinear", ElementwiseLinear},
      {"FC", FullyConnected},
      {"FCTransposed", FullyConnected},
      {"GroupNorm", GroupNorm},
      {"InstanceNorm", InstanceNorm},
      {"LRN", LocalResponseNorm},
      {"LayerNorm", LayerNorm},
      {"MatMul", MatMul},
      {"Normalize", Normalize},
      {"PRelu", PRelu},
      {"Softmax", Softmax},
      {"SpatialBN", SpatialBN},
  };
  for (const std::string type : {"LengthsMean", "LengthsSum", "LengthsWeightedSum"}) {
    rules[type] = rules["Sparse" + type] = EmbeddingBag;
  }
  return rules;
}

}  // namespace quantscope::convert::translate::to_onnx
