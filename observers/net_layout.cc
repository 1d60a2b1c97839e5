#include "observers/net_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "quant/stable_hash.h"

namespace quantscope {
namespace {

bool TakesWeightAt(std::string_view type, int input_index) {
  if (type.starts_with("Int8")) type.remove_prefix(4);
  if (type == "Gather" || type.starts_with("SparseLengths")) return input_index == 0;
  constexpr std::string_view kLayers[] = {"Conv",      "FC",        "SpatialBN", "InstanceNorm",
                                          "GroupNorm", "LayerNorm", "PRelu",     "AffineChannel",
                                          "Reshape"};
  return input_index > 0 &&
         std::ranges::any_of(kLayers, [&](auto layer) { return type.starts_with(layer); });
}

void AppendIdentity(const caffe2::NetDef& net, std::string& bytes) {
  for (caffe2::OperatorDef op : net.op()) {
    op.clear_name();
    op.clear_engine();
    op.clear_device_option();
    op.clear_debug_info();
    for (caffe2::Argument& argument : *op.mutable_arg()) {
      if (argument.has_n()) AppendIdentity(argument.n(), bytes);
      for (const caffe2::NetDef& subnet : argument.nets()) AppendIdentity(subnet, bytes);
      argument.clear_n();
      argument.clear_nets();
    }
    op.AppendToString(&bytes);
  }
}

}  // namespace

std::vector<ExternalRead> ExternalReads(const caffe2::NetDef& net) {
  std::vector<ExternalRead> reads;
  std::map<std::string_view, size_t> positions;
  std::set<std::string_view> written;
  for (int op_index = 0; op_index < net.op_size(); ++op_index) {
    const caffe2::OperatorDef& op = net.op(op_index);
    for (int i = 0; i < op.input_size(); ++i) {
      if (written.contains(op.input(i))) continue;
      const auto [position, is_new] = positions.emplace(op.input(i), reads.size());
      if (is_new) reads.push_back({op.input(i), op_index, i, true});
      reads[position->second].is_weight &= TakesWeightAt(op.type(), i);
    }
    written.insert(op.output().begin(), op.output().end());
  }
  return reads;
}

bool IsInput(const ExternalRead& read, const ObserverOptions& options) {
  return options.inputs ? std::ranges::contains(*options.inputs, read.blob) : !read.is_weight;
}

Dump BlankDump(const caffe2::NetDef& net, const ObserverOptions& options) {
  Dump dump{.net_name = net.name(),
            .fingerprint = Fingerprint(net),
            .ranges_only = options.statistic == Statistic::kMinMax};
  for (const ExternalRead& read : ExternalReads(net)) {
    if (IsInput(read, options) && options.statistic != Statistic::kColumnMax &&
        options.Selects(read.blob)) {
      dump.tensors.push_back({.key = {read.blob, 0}});
    }
  }
  std::map<std::string_view, int> writes;
  for (int op_index = 0; op_index < net.op_size(); ++op_index) {
    const caffe2::OperatorDef& op = net.op(op_index);
    for (int i = 0; i < op.output_size(); ++i) {
      if (!options.Selects(op.output(i))) continue;
      dump.tensors.push_back({{op.output(i), ++writes[op.output(i)]}, op_index, op.type(), i});
    }
  }
  return dump;
}

std::string Fingerprint(const caffe2::NetDef& net) {
  std::string bytes;
  AppendIdentity(net, bytes);
  return StableHash(bytes);
}

int CountOperators(const caffe2::NetDef& net) {
  int count = net.op_size();
  for (const caffe2::OperatorDef& op : net.op()) {
    for (const caffe2::Argument& argument : op.arg()) {
      if (argument.has_n()) count += CountOperators(argument.n());
      for (const caffe2::NetDef& subnet : argument.nets()) count += CountOperators(subnet);
    }
  }
  return count;
}

}  // namespace quantscope
