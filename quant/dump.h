// What was observed in one net, in memory. dump_file.h reads and writes it.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "quant/histogram.h"
#include "quant/params.h"
#include "quant/run_set.h"

namespace quantscope {

// One value of a blob: the net's input (write 0), or what its n-th writer left in it.
struct TensorKey {
  std::string blob;
  int write = 0;
  auto operator<=>(const TensorKey&) const = default;
};

// How an int8 tensor's levels stood for real values. Its histogram is of those values.
struct Int8Form {
  QuantParams params;
  bool varies = false;  // From run to run, so that `params` says nothing.
  bool operator==(const Int8Form&) const = default;
};

// The form of the runs of both.
std::optional<Int8Form> Joined(const std::optional<Int8Form>& a, const std::optional<Int8Form>& b);

struct TensorRecord {
  TensorKey key;
  int op_index = -1;  // -1 for a net input.
  std::string op_type;
  int output_index = 0;
  Histogram histogram;
  std::vector<Histogram> channels;  // Filled only where channels were asked for.
  int line = 0;                     // Where a file held it.
  bool integral = false;            // Of a type for sizes, indices or masks: int32, int64 or bool.
  std::optional<Int8Form> int8;

  bool is_input() const { return key.write == 0; }
  void Merge(const TensorRecord& other, bool ranges_only);
};

struct Dump {
  std::string net_name;
  std::string fingerprint;  // Of the net's operators. Text files have none.
  uint64_t runs = 0;
  bool ranges_only = false;  // Each histogram holds just a tensor's min and max.
  std::vector<TensorRecord> tensors;
  std::string source;  // The file it was read from, for messages.
  RunSet run_set;

  const TensorRecord* Find(const TensorKey& key) const;

  // Whether any tensor has a value, finite or not.
  bool HasValues() const;

  // Whether both describe the same tensors of the same net.
  bool SameNet(const Dump& other) const;

  // Adds `other` exactly. Throws Error, and changes nothing, if it is a dump of another net or
  // holds some of the same runs.
  void Merge(const Dump& other);

  // About tensors that are empty or constant, or held NaN or infinity (warnings.h).
  std::vector<std::string> Warnings() const;
  // A sentence that says which shards of its data set this dump lacks; empty if it lacks none.
  std::string MissingShards() const;

  // "FILE:LINE" as far as they are known, to start a message about `tensor`.
  std::string Locate(const TensorRecord& tensor) const;
};

// Throws Error, naming the overlap, if the two hold some of the same runs.
void CheckDisjoint(const Dump& dump, const Dump& other);

// The blob's name, and which write it is if not the first.
std::string Describe(const TensorKey& key);

}  // namespace quantscope
