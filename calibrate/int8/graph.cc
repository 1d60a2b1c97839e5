#include "calibrate/int8/graph.h"

#include <c10/util/accumulate.h>
#include <fmt/format.h>

namespace quantscope::int8 {

int64_t Value::size() const { return c10::multiply_integers(dims); }

bool Graph::TouchesFrozen(const Node& node) const {
  const auto frozen = [&](ValueId value) { return values[value].frozen; };
  return std::ranges::any_of(node.inputs, frozen) || std::ranges::any_of(node.outputs, frozen);
}

std::string Graph::Derive(std::string_view name, std::string_view suffix) const {
  return fmt::format("{}{}{}", name, separator, suffix);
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

Graph InFloat(Graph graph) {
  for (Node& node : graph.nodes) node.int8 = node.transposed = false;
  return graph;
}

bool WritesFloat(const Graph& graph, const Uses& uses, const Node& node) {
  return node.int8 && node.kind == Kind::kFC &&
         std::ranges::none_of(uses.readers(node.outputs[0]),
                              [&](int reader) { return graph.nodes[reader].int8; });
}

std::vector<bool> QuantizedValues(const Graph& graph, const Uses& uses) {
  std::vector<bool> quantized(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (!node.int8) continue;
    for (const ValueId value : node.inputs) quantized[value] = true;
    quantized[node.outputs[0]] = !WritesFloat(graph, uses, node);
  }
  return quantized;
}

}  // namespace quantscope::int8
