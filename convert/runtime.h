// What the passes ask of a runtime: to run one of the user's own operators, or a whole net.
#pragma once

#include <span>
#include <vector>

#include "convert/graph/batch.h"
#include "quant/error.h"

namespace quantscope::convert {

struct Node;

// An operator failed on its inputs, as it does on a wrong shape or type.
class InputsRejected : public Error {
 public:
  using Error::Error;
};

// A whole net, loaded as its users will load it. It runs on the calling thread.
class LoadedNet {
 public:
  virtual ~LoadedNet() = default;

  // The net's outputs, in their order. Throws InputsRejected.
  virtual std::vector<Tensor> Run(const Batch& batch) = 0;
  // Whether it keeps no state, and so may run several batches at once.
  virtual bool is_reentrant() const { return false; }
};

// The outputs for each batch. The batches are spread over the cores if the net allows that.
std::vector<std::vector<Tensor>> RunEach(LoadedNet& net, std::span<const Batch> batches);

class Runtime {
 public:
  virtual ~Runtime() = default;

  // Runs the operator that `node` was read from, and gives one tensor for each of the node's
  // outputs. It leaves `inputs` alone, keeps no state, and may be called from several threads at
  // once. Throws InputsRejected.
  virtual std::vector<Tensor> Run(const Node& node, std::span<const Tensor> inputs) const = 0;
};

}  // namespace quantscope::convert
