// A third runtime and target, for the passes alone. Its operators are C++ functions, and its int8
// engine rounds in float.
#pragma once

#include <functional>
#include <random>

#include "convert/convert.h"
#include "convert/graph/arrays.h"

namespace quantscope::convert {

using Function = std::function<Tensor(std::span<const Tensor>)>;

// Builds a graph whose first input is "x". Its outputs are added by the caller.
class ToyNet : public SourceNet, public Runtime {
 public:
  explicit ToyNet(Dims input, uint64_t seed = 1);

  Tensor Normal(Dims dims, float deviation = 1);
  Batch Sample();

  ValueId Input(const std::string& name, Dims dims);
  ValueId Constant(const Tensor& contents);
  // `function` is what the runtime computes, for kinds that the passes do not.
  ValueId Add(Node node, Function function = {});
  ValueId FC(ValueId input, int64_t rows, int64_t columns);
  ValueId Conv(ValueId input, int64_t rows, int64_t channels, Window window);
  ValueId Relu(ValueId x) { return Add({.kind = Kind::kClamp, .inputs = {x}, .clamp = kRelu}); }
  ValueId Arithmetic(Kind kind, ValueId a, ValueId b);

  // With the shapes of one sample batch.
  Graph Shaped();
  void Gather(const std::vector<Batch>& batches, Evidence& evidence);

  std::vector<Tensor> Run(const Node& node, std::span<const Tensor> inputs) const override;
  std::shared_ptr<const StoredNet> stored() const override;
  OpenedNet Open(const Batch& typical, const Int8Options& options) const override;

  static constexpr ValueId x = 0;
  Graph graph;
  std::string faulty;  // The engine doubles this output if its node is int8.

 private:
  std::mt19937 random_;
  std::vector<Function> functions_;
};

// A square window that keeps the size of an image if its stride is 1.
Window Square(int kernel, int stride = 1, int groups = 1);

// The position in a tensor of these dims, which broadcast, of an element of a larger shape.
int64_t BroadcastIndex(const Dims& dims, const Dims& larger, int64_t index);

}  // namespace quantscope::convert
