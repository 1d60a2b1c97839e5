#include "convert/runtime.h"

#include "convert/parallel.h"

namespace quantscope::convert {

std::vector<std::vector<Tensor>> RunEach(LoadedNet& net, std::span<const Batch> batches) {
  std::vector<std::vector<Tensor>> outputs(batches.size());
  ParallelFor(
      batches.size(), [&](size_t batch) { outputs[batch] = net.Run(batches[batch]); },
      /*shared=*/net.is_reentrant());
  return outputs;
}

}  // namespace quantscope::convert
