#include "calibrate/onnx_subject.h"

#include <fmt/ranges.h>

#include <deque>
#include <mutex>
#include <set>

#include "convert/evaluation.h"
#include "convert/onnx/backend.h"
#include "convert/onnx/node_runtime.h"
#include "convert/onnx/read_graph.h"
#include "convert/parallel.h"
#include "quant/fail.h"
#include "quant/level_counter.h"
#include "quant/stable_hash.h"

namespace quantscope {
namespace {

namespace onnx = convert::onnx;
using convert::ValueId;

// Depends on the nodes' types, tensors and attributes, and not on their names or the weights.
std::string Fingerprint(const onnx::Model& model) {
  std::string bytes;
  for (onnx::NodeProto node : model.proto.graph().node()) {
    node.clear_name();
    node.clear_doc_string();
    node.clear_metadata_props();
    node.AppendToString(&bytes);
  }
  return StableHash(bytes);
}

std::vector<std::string> InputNames(const onnx::Model& model) {
  std::vector<std::string> names;
  for (const onnx::Input& input : onnx::InputsOf(model)) names.push_back(input.name);
  return names;
}

void CheckNames(const onnx::Model& model, const Batch& batch) {
  const std::vector<std::string> names = InputNames(model);
  for (const auto& [name, tensor] : batch) {
    if (!std::ranges::contains(names, name))
      Fail("the model has no input '{}'; it needs {}", name, fmt::join(names, ", "));
  }
  for (const std::string& name : names) {
    if (!batch.contains(name)) Fail("the data does not give the input '{}'", name);
  }
}

// A whole session would check this, but single nodes do not.
void CheckShapes(const onnx::Model& model, const Batch& batch) {
  for (const auto& [name, type, dims] : onnx::InputsOf(model)) {
    const Tensor& tensor = batch.at(name);
    const auto fits = [](int64_t declared, int64_t given) {
      return declared < 0 || declared == given;
    };
    if (tensor.type() == type && (!dims || std::ranges::equal(*dims, tensor.dims(), fits)))
      continue;
    std::vector<std::string> axes;
    for (const int64_t length : dims.value_or(Dims()))
      axes.push_back(length < 0 ? "any" : std::to_string(length));
    throw convert::InputsRejected(
        fmt::format("the input '{}' is {}, but the model takes {}{}", name, Describe(tensor),
                    NameOf(type), dims ? fmt::format(" [{}]", fmt::join(axes, ", ")) : ""));
  }
}

// Signed levels are described as unsigned ones, 128 higher.
std::optional<Int8Form> FormOfResult(const convert::Graph& graph, const convert::Node& node) {
  if (graph.TypeOf(node) != "QuantizeLinear" || node.inputs.size() != 3) return std::nullopt;
  const Tensor& scale = graph.values[node.inputs[1]].contents;
  const Tensor& zero = graph.values[node.inputs[2]].contents;
  const bool is_signed = zero.type() == DataType::kInt8;
  if (!scale.defined() || !scale.is_float() || scale.size() != 1 ||
      !std::isnormal(scale.floats()[0]) || scale.At(0) < 0 || !zero.defined() || zero.size() != 1 ||
      (!is_signed && zero.type() != DataType::kUInt8)) {
    return std::nullopt;
  }
  return Int8Form{{scale.floats()[0], static_cast<int32_t>(zero.At(0)) + (is_signed ? 128 : 0)}};
}

Histogram RealValuesOf(const Tensor& levels, const QuantParams& params) {
  LevelCounter counter;
  counter.Add({levels.data<uint8_t>(), levels.bytes()});
  LevelCounts counts = counter.Take();
  if (levels.type() == DataType::kInt8) std::ranges::rotate(counts, counts.begin() + 128);
  return Dequantized(counts, params);
}

// Runs the model node by node, so that each tensor is counted while it is in cache and then freed.
class NodeGatherer : public Gatherer {
 public:
  NodeGatherer(const std::shared_ptr<const onnx::Model>& model, convert::ChannelExtremes* extremes)
      : model_(*model),
        runtime_(model),
        graph_(onnx::ReadGraph(*model, runtime_)),
        extremes_(extremes),
        dump_{.net_name = model->proto.graph().name(), .fingerprint = Fingerprint(*model)},
        records_(graph_.values.size()),
        locks_(graph_.values.size()) {
    std::vector<bool> holds_data(graph_.values.size());
    for (const ValueId value : graph_.inputs) {
      holds_data[value] = true;
      AddRecord(value, {});
    }
    for (const convert::Node& node : graph_.nodes) {
      const bool reads_data =
          node.kind != convert::Kind::kShape &&
          std::ranges::any_of(node.inputs, [&](ValueId value) { return holds_data[value]; });
      for (int index = 0; index < std::ssize(node.outputs); ++index) {
        holds_data[node.outputs[index]] = reads_data;
        AddRecord(node.outputs[index], {.op_index = node.origins[0],
                                        .op_type = std::string(graph_.TypeOf(node)),
                                        .output_index = index,
                                        .integral = !reads_data,
                                        .int8 = FormOfResult(graph_, node)});
      }
    }
  }

  void Add(const Batch& batch) override {
    CheckNames(model_, batch);
    CheckShapes(model_, batch);
    waiting_.push_back(batch);
    // Several batches for each worker keep them from waiting on one another.
    if (std::ssize(waiting_) >= 4 * WorkerCount()) RunWaiting();
  }

  Dump Finish() override {
    RunWaiting();
    for (TensorRecord& record : dump_.tensors) record.histogram.Compact();
    return std::move(dump_);
  }

 private:
  void AddRecord(ValueId value, TensorRecord record) {
    record.key = graph_.values[value].keys[0];
    records_[value] = dump_.tensors.size();
    dump_.tensors.push_back(std::move(record));
  }

  void Count(ValueId value, const Tensor& tensor) {
    TensorRecord& record = dump_.tensors[records_[value]];
    if (extremes_ != nullptr) extremes_->Add(record.key, tensor);
    const DataType type = tensor.type();
    const std::scoped_lock lock(locks_[value]);
    record.integral |= type == DataType::kInt32 || type == DataType::kInt64 ||
                       type == DataType::kBool || tensor.is_opaque();
    if (record.int8) {
      record.histogram.Merge(RealValuesOf(tensor, record.int8->params));
    } else if (!tensor.is_opaque()) {
      record.histogram.Add(tensor.data(), tensor.size(), *ToElementType(type));
    }
  }

  void RunWaiting() {
    ParallelFor(waiting_.size(), [&](size_t index) {
      try {
        convert::Evaluation(graph_, runtime_, waiting_[index])
            .RunAll([&](ValueId value, const Tensor& tensor) { Count(value, tensor); });
      } catch (const convert::InputsRejected& error) {
        throw convert::InputsRejected(fmt::format("given {}, the model fails in {}",
                                                  Describe(waiting_[index]), error.what()));
      }
    });
    dump_.runs += std::exchange(waiting_, {}).size();
  }

  const onnx::Model& model_;
  const onnx::NodeRuntime runtime_;
  const convert::Graph graph_;
  convert::ChannelExtremes* extremes_;
  Dump dump_;
  std::vector<size_t> records_;  // By value, as are the locks.
  std::deque<std::mutex> locks_;
  std::vector<Batch> waiting_;
};

class OnnxModel : public Subject {
 public:
  explicit OnnxModel(onnx::Model model) : source_(std::move(model)) {}

  const convert::SourceNet& source() const override { return source_; }
  std::vector<std::string> inputs() const override { return InputNames(model()); }
  bool Takes(const std::string& name) const override {
    return std::ranges::contains(inputs(), name);
  }

  std::optional<DataType> DeclaredType(const std::string& name) const override {
    const std::vector<onnx::Input> all = onnx::InputsOf(model());
    const auto found = std::ranges::find(all, name, &onnx::Input::name);
    return found == all.end() ? std::nullopt : std::optional(found->type);
  }

  std::vector<int64_t> LikelyBatchSizes() const override {
    std::vector<int64_t> sizes;
    for (const onnx::Input& input : onnx::InputsOf(model())) {
      if (input.dims && !input.dims->empty() && input.dims->front() > 0)
        sizes.push_back(input.dims->front());
    }
    return sizes;
  }

  void CheckConvertible() const override { source_.CheckConvertible(); }

  void CheckDump(const Dump& dump) const override {
    if (!dump.fingerprint.empty() && dump.fingerprint != Fingerprint(model())) {
      Fail("{}: a dump of another net than {}", dump.source, model().source);
    }
    std::set<std::string> outputs;
    for (const onnx::NodeProto& node : model().proto.graph().node())
      outputs.insert(node.output().begin(), node.output().end());
    for (const TensorRecord& tensor : dump.tensors) {
      if (tensor.is_input() || outputs.contains(tensor.key.blob)) continue;
      Fail("{}: {} has no tensor {}", dump.Locate(tensor), model().source, Describe(tensor.key));
    }
  }

  std::unique_ptr<Gatherer> Observe(const Batch& first,
                                    convert::ChannelExtremes* extremes) const override {
    CheckNames(model(), first);
    return std::make_unique<NodeGatherer>(source_.model(), extremes);
  }

 private:
  const onnx::Model& model() const { return *source_.model(); }

  const onnx::Source source_;
};

}  // namespace

std::unique_ptr<Subject> OnnxSubject(onnx::Model model) {
  return std::make_unique<OnnxModel>(std::move(model));
}

}  // namespace quantscope
