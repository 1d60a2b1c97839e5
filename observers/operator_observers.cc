#include "observers/operator_observers.h"

#include <numeric>

#include "quant/fail.h"
#include "quant/nearest_float.h"

namespace quantscope {
namespace {

std::vector<int> AllOutputs(const caffe2::OperatorBase& op) {
  std::vector<int> outputs(op.OutputSize());
  std::iota(outputs.begin(), outputs.end(), 0);
  return outputs;
}

int OutputNamed(const caffe2::OperatorDef& op, const std::string& blob) {
  const auto found = std::ranges::find(op.output(), blob);
  if (found == op.output().end()) Fail("{} has no output '{}'", op.type(), blob);
  return static_cast<int>(found - op.output().begin());
}

void Describe(const caffe2::OperatorDef& op, OutputMinMaxObserver::OperatorInfo& info) {
  info.type = op.type();
  for (auto i = std::ssize(info.tensor_infos); i < op.output_size(); ++i) {
    info.tensor_infos.emplace_back(op.output(static_cast<int>(i)));
  }
}

void Update(const Histogram& run, OutputMinMaxObserver::TensorInfo& info) {
  info.Update(NearestFloat(run.min()), NearestFloat(run.max()));
}

void Add(const Histogram& run, size_t index, HistogramObserver::Info& info) {
  info.histograms.at(index).Merge(run);
  info.total_histograms.at(index).Merge(run);
  Update(run, info.min_max_info.tensor_infos.at(index));
}

void Grow(size_t size, const DynamicHistogram& empty, HistogramObserver::Info& info) {
  for (auto* histograms : {&info.histograms, &info.total_histograms}) {
    if (histograms->size() < size) histograms->resize(size, empty);
  }
}

}  // namespace

PerRunObserver::PerRunObserver(caffe2::OperatorBase* op, Statistic statistic,
                               std::vector<int> outputs)
    : OutputObserver(op), outputs_(std::move(outputs)), warned_(op->OutputSize()) {
  for (int i = 0; i < op->OutputSize(); ++i) recorders_.emplace_back(statistic);
}

void PerRunObserver::AfterSuccess() {
  for (const int output : outputs_) {
    try {
      TensorRecorder& recorder = recorders_[output];
      recorder.Record(*subject_->OutputBlob(output), *subject_);
      TensorRecord run{.key = {subject_->debug_def().output(output), 1}};
      if (!recorder.MoveTo(run)) throw std::bad_alloc();
      Receive(output, run);
    } catch (const std::exception& error) {
      if (!warned_[output]) WarnUnobservable({subject_->debug_def().output(output)}, error.what());
      warned_[output] = true;
    }
  }
}

void OutputMinMaxObserver::TensorInfo::Update(float low, float high) {
  min = std::min(min, low);
  max = std::max(max, high);
  total_min = std::min(total_min, low);
  total_max = std::max(total_max, high);
}

OutputMinMaxObserver::OutputMinMaxObserver(caffe2::OperatorBase* op)
    : PerRunObserver(op, Statistic::kMinMax, AllOutputs(*op)) {
  Describe(op->debug_def(), *info_);
}

void OutputMinMaxObserver::Receive(int output_index, const TensorRecord& run) {
  Update(run.histogram, info_->tensor_infos.at(output_index));
}

HistogramObserver::HistogramObserver(caffe2::OperatorBase* op, std::shared_ptr<Info> info)
    : PerRunObserver(op, Statistic::kHistogram, AllOutputs(*op)), info_(std::move(info)) {
  Describe(op->debug_def(), info_->min_max_info);
  Grow(op->OutputSize(), DynamicHistogram(), *info_);
}

void HistogramObserver::Receive(int output_index, const TensorRecord& run) {
  Add(run.histogram, output_index, *info_);
}

OutputColumnMaxHistogramObserver::OutputColumnMaxHistogramObserver(
    caffe2::OperatorBase* op, const std::string& col_max_blob_name, int nbins,
    std::shared_ptr<HistogramObserver::Info> info)
    : PerRunObserver(op, Statistic::kColumnMax, {OutputNamed(op->debug_def(), col_max_blob_name)}),
      empty_(nbins),
      info_(std::move(info)) {
  info_->min_max_info.type = op->type();
}

void OutputColumnMaxHistogramObserver::Receive(int /*output_index*/, const TensorRecord& run) {
  if (run.channels.empty()) return;
  auto& columns = info_->min_max_info.tensor_infos;
  if (!columns.empty() && columns.size() != run.channels.size()) {
    Fail("it has {} columns, and had {} before", run.channels.size(), columns.size());
  }
  columns.resize(run.channels.size(), OutputMinMaxObserver::TensorInfo(run.key.blob));
  Grow(columns.size(), empty_, *info_);
  for (size_t i = 0; i < columns.size(); ++i) Add(run.channels[i], i, *info_);
}

}  // namespace quantscope
