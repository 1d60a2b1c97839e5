#include "convert/passes/rescale_edges.h"

#include "convert/graph/channels.h"
#include "convert/passes/equalize.h"
#include "convert/passes/linked_channels.h"
#include "convert/passes/noise.h"

namespace quantscope::convert {
namespace {

// An Affine costs about as much time as quantizing does. It must remove this share of its value's
// rounding noise, and this much (47 dB) of the outputs'.
constexpr double kLeastShare = 0.4;
constexpr double kLeastSaving = 2e-5;
// Centring gives up the exact zero, so it must promise this much less noise than scaling alone.
constexpr double kCentringGain = 0.8;

struct Edge {
  ValueId value;
  // It is written in float. Otherwise it is written in int8 and read in float.
  bool enters = false;
  bool centred = false;
  bool needs_affine = false;
};

// Padding is zero whatever the shift, so a padded Conv cannot make up for one.
bool AbsorbsShift(const Node& node) { return node.has_matrix() && !node.window.padded(); }

// The layer whose bias reaches this value and nothing else, or kNone.
int SourceOfShift(const Graph& graph, const Uses& uses, ValueId value) {
  const int producer = uses.producer(value);
  if (producer == kNone || uses.is_output(value)) return kNone;
  const Node& node = graph.nodes[producer];
  if (node.has_bias() && node.clamp == kUnbounded) return producer;
  const bool only_moves =
      node.kind == Kind::kTranspose && uses.count(node.inputs[0]) == 1 &&
      node.axes[graph.output(node).channel_axis] == graph.input(node).channel_axis;
  return only_moves ? SourceOfShift(graph, uses, node.inputs[0]) : kNone;
}

// A reshape such as [n, c, h, w] to [-1, c] puts other channels into each column when the image
// changes its size, so what the samples showed of a column would not hold.
bool MayMixChannels(const Graph& graph, const Uses& uses, ValueId value) {
  if (uses.producer(value) == kNone) return false;
  const Node& node = graph.nodes[uses.producer(value)];
  if (node.kind == Kind::kClamp || node.kind == Kind::kElementwise)
    return MayMixChannels(graph, uses, node.inputs[0]);
  if (node.kind != Kind::kReshape || !graph.input(node).is_activation()) return false;
  const Value& source = graph.input(node);
  const bool makes_rows = graph.values[value].rank() == 2;
  if (makes_rows && graph.values[value].extents[0] == source.extents[0]) return false;
  const int axis = source.channel_axis == kNone && makes_rows ? 1 : source.channel_axis;
  return axis != kNone && !std::all_of(source.extents.begin() + axis + 1, source.extents.end(),
                                       std::mem_fn(&Extent::fixed));
}

Array Middles(const ValueStatistics& value) { return (value.low + value.high) / 2; }

// The value's rounding noise if each channel were widened to fill the range.
double NoiseWhenFilled(const ValueStatistics& value, const QuantParams& params, DataSize data) {
  return (value.sensitivity * Fills(value, params, data).square()).sum() *
         RoundingVariance(params.scale);
}

class Planner {
 public:
  Planner(const Graph& graph, const Statistics& statistics, DataSize data)
      : graph_(graph), uses_(graph), links_(graph), statistics_(statistics), data_(data) {}

  std::vector<Edge> Plan() {
    const std::vector<bool> quantized = QuantizedValues(graph_, uses_);
    std::vector<Edge> edges;
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const Value& value = graph_.values[id];
      if (!quantized[id] || value.given_range || value.channel_axis == kNone) continue;
      if (const std::optional<Edge> edge = Consider(id)) edges.push_back(*edge);
    }
    return edges;
  }

 private:
  template <typename Test>
  bool AllReaders(ValueId value, Test test) const {
    return std::ranges::all_of(uses_.readers(value),
                               [&](int reader) { return test(graph_.nodes[reader]); });
  }

  std::optional<Edge> Consider(ValueId id) {
    const Value& value = graph_.values[id];
    const ValueStatistics& measured = statistics_[id];
    const bool enters = !IsWrittenInInt8(graph_, uses_, id);
    if (!enters && !uses_.is_output(id) && AllReaders(id, std::mem_fn(&Node::int8)))
      return std::nullopt;

    const double plain = measured.sensitivity.sum() * RoundingVariance(value.params.scale);
    const double scaled = NoiseWhenFilled(measured, value.params, data_);
    double centred = kInfinity;
    const bool sparse = 100 * measured.histogram->zero_count() > measured.histogram->count();
    if (enters && !sparse &&
        AllReaders(id, [](const Node& node) { return !node.int8() || AbsorbsShift(node); })) {
      ValueStatistics shifted = measured;
      shifted.Subtract(Middles(measured));
      const Interval range = shifted.Observed();
      centred = NoiseWhenFilled(shifted, ParamsForRange(range.low, range.high), data_);
    }
    const bool centres = centred < kCentringGain * scaled;
    const bool free_scales = !links_.HasPinned(id);
    if (centres && free_scales && AllReaders(id, AbsorbsShift) &&
        SourceOfShift(graph_, uses_, id) != kNone) {
      return Edge{id, enters, /*centred=*/true};
    }

    // An FC fixes the length of the rows that it flattens its input into, which is enough.
    const bool has_width = value.fixed_channels() ||
                           (enters && value.rank() == 2 && AllReaders(id, [](const Node& node) {
                              return !node.int8() || (node.kind == Kind::kFC && node.axis == 1);
                            }));
    const double before = free_scales ? scaled : plain;
    const double saving = before - (centres ? centred : scaled);
    if (!has_width || MayMixChannels(graph_, uses_, id) ||
        saving < std::max(kLeastShare * before, kLeastSaving))
      return std::nullopt;
    return Edge{id, enters, centres, /*needs_affine=*/true};
  }

  const Graph& graph_;
  const Uses uses_;
  LinkedChannels links_;
  const Statistics& statistics_;
  DataSize data_;
};

// Gives the int8 side of each edge that needs an Affine a twin of the value, and moves the edge to
// the twin.
void InsertAffines(Graph& graph, std::vector<Edge>& edges) {
  const Uses uses(graph);
  std::multimap<int, Node> inserted;  // By the node that they go before.
  for (Edge& edge : edges) {
    if (!edge.needs_affine) continue;
    const ValueId original = std::exchange(edge.value, graph.AddTwin(edge.value));
    const Value& value = graph.values[original];
    Node affine{.kind = Kind::kAffine,
                .inputs = {original},
                .outputs = {edge.value},
                .axis = value.channel_axis == value.rank() - 1 ? kLastAxis : value.channel_axis,
                .weight = ToTensor(Array::Ones(value.channels())),
                .bias = Tensor::Zeros({value.channels()})};
    int position = INT32_MAX;
    for (const int reader : uses.readers(original)) {
      if (!graph.nodes[reader].int8()) continue;
      std::ranges::replace(graph.nodes[reader].inputs, original, edge.value);
      position = std::min(position, reader);
    }
    const int producer = uses.producer(original);
    const bool leaves = !edge.enters;
    affine.transposed = graph.nodes[leaves ? producer : position].transposed;
    if (leaves) {
      std::swap(affine.inputs, affine.outputs);
      graph.nodes[producer].outputs[0] = edge.value;
      position = producer + 1;
    }
    inserted.emplace_hint(leaves ? inserted.lower_bound(position) : inserted.end(), position,
                          std::move(affine));
  }
  std::vector<Node> nodes;
  auto next = inserted.begin();
  for (int index = 0; index <= std::ssize(graph.nodes); ++index) {
    for (; next != inserted.end() && next->first == index; ++next)
      nodes.push_back(std::move(next->second));
    if (index < std::ssize(graph.nodes)) nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
}

// An Affine is of no use where another float operator pins the same channels.
void DropUselessAffines(const Graph& graph, std::vector<Edge>& edges) {
  Graph trial = graph;
  std::vector<Edge> moved = edges;
  InsertAffines(trial, moved);
  LinkedChannels links(trial);
  for (size_t index = edges.size(); index-- > 0;) {
    const bool pinned = std::ranges::all_of(links.Of(moved[index].value), &ChannelSet::pinned);
    if (pinned && !edges[index].centred) edges.erase(edges.begin() + index);
  }
}

void Centre(Graph& graph, const Uses& uses, ValueId value, ValueStatistics& measured) {
  const Array middles = Middles(measured);
  Node& source = graph.nodes[SourceOfShift(graph, uses, value)];
  source.bias = ToTensor(AsArray(source.bias) - middles);
  for (const int index : uses.readers(value)) {
    Node& reader = graph.nodes[index];
    reader.bias = ToTensor(AsArray(reader.bias) + ResponseTo(graph, reader, middles));
  }
  measured.Subtract(middles);
}

}  // namespace

void RescaleEdges(Graph& graph, Statistics& statistics, DataSize data) {
  std::vector<Edge> edges = Planner(graph, statistics, data).Plan();
  DropUselessAffines(graph, edges);
  for (const Edge& edge : edges) {
    if (edge.needs_affine) statistics.push_back(statistics[edge.value]);
  }
  InsertAffines(graph, edges);
  const Uses uses(graph);
  for (const Edge& edge : edges) {
    if (edge.centred) Centre(graph, uses, edge.value, statistics[edge.value]);
  }
  Verify(graph);
}

}  // namespace quantscope::convert
