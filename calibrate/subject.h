// What a calibration needs of the net that it works on, whichever runtime that is for.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "convert/convert.h"

namespace quantscope {

// Runs a net under observation. Each run uses one thread and histograms ignore order, so the dump
// is the same on any number of cores.
class Gatherer {
 public:
  virtual ~Gatherer() = default;

  // The first batch runs at once. Others may wait for their turn. Throws InputsRejected.
  virtual void Add(const Batch& batch) = 0;
  virtual Dump Finish() = 0;
};

class Subject;

// The same net for another runtime.
struct Translation {
  std::unique_ptr<Subject> subject;
  std::map<std::string, TensorKey> keys;  // For its tensors, the user's ones with the same values.
};

class Subject {
 public:
  virtual ~Subject() = default;

  virtual const convert::SourceNet& source() const = 0;

  // The inputs that the data must give, and whether it may give one of this name.
  virtual std::vector<std::string> inputs() const = 0;
  virtual bool Takes(const std::string& name) const = 0;
  virtual std::optional<DataType> DeclaredType(const std::string& /*input*/) const {
    return std::nullopt;
  }
  // Numbers of samples that the net's own shapes suggest it is built for.
  virtual std::vector<int64_t> LikelyBatchSizes() const = 0;

  // Throws Error if the conversion would refuse the net whatever the data.
  virtual void CheckConvertible() const {}
  // Throws Error unless the dump is of this net.
  virtual void CheckDump(const Dump& dump) const = 0;

  // `first` says which tensors are the inputs. Every tensor also goes to `extremes`, unless that is
  // null.
  virtual std::unique_ptr<Gatherer> Observe(const Batch& first,
                                            convert::ChannelExtremes* extremes) const = 0;

  // The net to convert in this one's place, if the result is for another runtime.
  virtual std::optional<Translation> Translate(const Batch& /*first*/) const {
    return std::nullopt;
  }

  // The name for data that came without one. Throws Error unless the net has just one input.
  std::string OnlyInput() const;
};

}  // namespace quantscope
