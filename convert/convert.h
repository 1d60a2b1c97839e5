// From a float net and what its data showed to an int8 net, for any runtime and target.
//
// A conversion runs: read -> measure -> place -> equalise -> round -> write -> judge.
#pragma once

#include <memory>

#include "convert/evidence.h"
#include "convert/options.h"
#include "convert/summary.h"
#include "convert/target.h"

namespace quantscope::convert {

// A user's net, ready to be studied.
struct OpenedNet {
  Graph graph;
  std::unique_ptr<Runtime> runtime;
  std::unique_ptr<Target> target;
};

// A user's net in one runtime's format.
class SourceNet {
 public:
  virtual ~SourceNet() = default;

  virtual std::shared_ptr<const StoredNet> stored() const = 0;
  // The graph has the shapes of `typical`, which also says which tensors are the inputs. Throws
  // Error if the net cannot be converted.
  virtual OpenedNet Open(const Batch& typical, const Int8Options& options) const = 0;
};

struct Conversion {
  std::shared_ptr<const StoredNet> net;
  ConversionSummary summary;
};

// The same arguments give the same net at any thread count. Throws Error if the result is broken.
// `test_data`, if there is any, gives the figures in the summary and has no say in the net.
Conversion ConvertToInt8(const SourceNet& source, const Evidence& evidence,
                         const Int8Options& options, const BatchSource& test_data = {});

}  // namespace quantscope::convert
