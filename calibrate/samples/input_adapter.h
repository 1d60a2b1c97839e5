// Brings batches, as people have them, into the form that the net takes.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "calibrate/subject.h"

namespace quantscope {

// Those of `names` that the net does not read, such as labels. If one of its inputs is missing, a
// name may be a slip for that, so then none is spare.
std::vector<std::string> SpareArrays(const Subject& subject, const std::vector<std::string>& names);

class InputAdapter {
 public:
  explicit InputAdapter(const Subject& subject) : subject_(&subject) {}

  // Leaves out spare arrays, with a warning, and converts between widths of one kind of number.
  // Throws Error if bytes are given for a float input, since only the user knows how to scale them.
  Batch Adapt(Batch batch);

 private:
  DataType TypeFor(const std::string& name, const Batch& batch) const;

  const Subject* subject_;
  std::vector<std::string> names_;  // Of the latest batch.
  std::vector<std::string> spare_;
  std::set<std::string> warned_;
  std::map<std::pair<std::string, DataType>, DataType> wanted_;
};

}  // namespace quantscope
