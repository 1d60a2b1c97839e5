// The operator observers of caffe2/quantization/server, for use on a single operator. They keep
// their results in plain structs, to be read between runs.
#pragma once

#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "observers/options.h"
#include "observers/output_observer.h"
#include "observers/tensor_recorder.h"
#include "quant/dump.h"
#include "quant/linear_bins.h"

namespace quantscope {

// A Histogram that remembers how many linear bins to give.
class DynamicHistogram : public Histogram {
 public:
  explicit DynamicHistogram(int nbins = 2048) : nbins_(nbins) { CheckBinCount(nbins); }
  LinearBins Finalize() const { return ToLinearBins(*this, nbins_); }

 private:
  int nbins_;
};

// Hands each output's values, one run at a time, to a subclass.
class PerRunObserver : public OutputObserver {
 protected:
  PerRunObserver(caffe2::OperatorBase* op, Statistic statistic, std::vector<int> outputs);
  virtual void Receive(int output_index, const TensorRecord& run) = 0;

 private:
  void AfterSuccess() final;

  std::vector<int> outputs_;
  std::deque<TensorRecorder> recorders_;  // Kept between runs, for the sake of their GPU memory.
  std::vector<bool> warned_;
};

class OutputMinMaxObserver final : public PerRunObserver {
 public:
  struct TensorInfo {
    explicit TensorInfo(std::string blob) : name(std::move(blob)) {}
    void Update(float low, float high);

    float min = std::numeric_limits<float>::max();
    float max = std::numeric_limits<float>::lowest();
    float total_min = min;  // The totals are for a caller who resets min and max now and then.
    float total_max = max;
    std::string name;
  };
  struct OperatorInfo {
    std::vector<TensorInfo> tensor_infos;
    std::string type;
  };

  explicit OutputMinMaxObserver(caffe2::OperatorBase* op);
  std::shared_ptr<OperatorInfo> GetInfo() const { return info_; }

 private:
  void Receive(int output_index, const TensorRecord& run) override;
  std::shared_ptr<OperatorInfo> info_ = std::make_shared<OperatorInfo>();
};

class HistogramObserver final : public PerRunObserver {
 public:
  // The observer adds whatever entries are missing.
  struct Info {
    std::vector<DynamicHistogram> histograms;
    std::vector<DynamicHistogram> total_histograms;
    OutputMinMaxObserver::OperatorInfo min_max_info;
  };

  HistogramObserver(caffe2::OperatorBase* op, std::shared_ptr<Info> info);

 private:
  void Receive(int output_index, const TensorRecord& run) override;
  std::shared_ptr<Info> info_;
};

// Fills `info` with one entry for each column.
class OutputColumnMaxHistogramObserver final : public PerRunObserver {
 public:
  OutputColumnMaxHistogramObserver(caffe2::OperatorBase* op, const std::string& col_max_blob_name,
                                   int nbins, std::shared_ptr<HistogramObserver::Info> info);

 private:
  void Receive(int output_index, const TensorRecord& run) override;
  DynamicHistogram empty_;
  std::shared_ptr<HistogramObserver::Info> info_;
};

}  // namespace quantscope
