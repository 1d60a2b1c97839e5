#include "convert/graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace quantscope::convert {

std::string_view Graph::TypeOf(const Node& node) const {
  return node.origins.empty() ? std::string_view() : operators[node.origins[0]].type;
}

bool Graph::TouchesFrozen(const Node& node) const {
  const auto frozen = [&](ValueId value) { return values[value].frozen; };
  return std::ranges::any_of(node.inputs, frozen) || std::ranges::any_of(node.outputs, frozen);
}

std::string Graph::Derive(std::string_view name, std::string_view suffix) const {
  return fmt::format("{}{}{}", name, separator, suffix);
}

ValueId Graph::Add(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::AddTwin(ValueId original) {
  Value twin = values[original];
  twin.name = Derive(twin.name, fmt::format("v{}", values.size()));
  return Add(std::move(twin));
}

void Graph::ChooseSeparator(const std::vector<std::string>& names) {
  separator = "@";
  for (const std::string& name : names) {
    while (name.find(separator) != std::string::npos) separator += '@';
  }
}

Uses::Uses(const Graph& graph)
    : producers_(graph.values.size(), kNone),
      readers_(graph.values.size()),
      is_output_(graph.values.size()) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId value : graph.nodes[index].inputs) readers_[value].push_back(index);
    for (const ValueId value : graph.nodes[index].outputs) producers_[value] = index;
  }
  for (const ValueId value : graph.outputs) is_output_[value] = true;
}

bool WritesInt8(const Graph& graph, const Uses& uses, const Node& node) {
  if (!node.int8() || node.result == Result::kFloat) return false;
  return node.result == Result::kInt8 ||
         std::ranges::any_of(uses.readers(node.outputs[0]),
                             [&](int reader) { return graph.nodes[reader].int8(); });
}

bool IsWrittenInInt8(const Graph& graph, const Uses& uses, ValueId value) {
  const int producer = uses.producer(value);
  return producer != kNone && WritesInt8(graph, uses, graph.nodes[producer]);
}

std::vector<bool> QuantizedValues(const Graph& graph, const Uses& uses) {
  std::vector<bool> quantized(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (!node.int8()) continue;
    for (const ValueId value : node.inputs) quantized[value] = true;
    quantized[node.outputs[0]] = WritesInt8(graph, uses, node);
  }
  return quantized;
}

void Verify(const Graph& graph) {
  const auto require = [&](bool holds, ValueId value, std::string_view fault) {
    if (!holds) throw std::logic_error(fmt::format("'{}' {}", graph.values[value].name, fault));
  };
  const Uses uses(graph);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    for (const ValueId value : node.inputs) {
      require(uses.producer(value) < index, value, "is read before it is written");
    }
    for (const ValueId value : node.outputs) {
      require(uses.producer(value) == index, value, "is written twice");
    }
    if (!node.has_bias()) continue;
    require(node.bias.size() == node.rows() && node.rows() == graph.output(node).channels(),
            node.outputs[0], "has other channels than its layer's weights");
  }
}

}  // namespace quantscope::convert
