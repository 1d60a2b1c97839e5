// The net observers of caffe2/quantization/server, by their names and constructor parameters.
// Each is an Observation of one net. Constructors and explicit dumps throw Error.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "observers/observation.h"

namespace quantscope {

class DumpingNetObserver : public caffe2::NetObserver {
 public:
  DumpingNetObserver(caffe2::NetBase* subject, ObserverOptions options)
      : caffe2::NetObserver(subject),
        observation_(std::move(options)),
        attachment_(observation_.MakeObserver(*subject)) {}

  Observation observation() const { return observation_; }

 private:
  Observation observation_;
  std::unique_ptr<caffe2::NetObserver> attachment_;
};

class OutputMinMaxNetObserver final : public DumpingNetObserver {
 public:
  OutputMinMaxNetObserver(caffe2::NetBase* subject, const std::string& out_file_name,
                          int dump_freq = -1, std::string delimiter = " ")
      : DumpingNetObserver(subject, {.path = out_file_name,
                                     .statistic = Statistic::kMinMax,
                                     .dump_freq = dump_freq,
                                     .text = {.delimiter = std::move(delimiter)}}) {}
};

class HistogramNetObserver final : public DumpingNetObserver {
 public:
  HistogramNetObserver(caffe2::NetBase* subject, const std::string& out_file_name, int nbins,
                       int dump_freq = -1, bool mul_nets = false, std::string op_filter = "",
                       std::string delimiter = " ")
      : DumpingNetObserver(subject, {.path = out_file_name,
                                     .dump_freq = dump_freq,
                                     .text = {nbins, std::move(delimiter)},
                                     .op_filter = std::move(op_filter),
                                     .mul_nets = mul_nets}) {}

  void DumpHistogramFile() const { observation().WriteDump(); }
};

class OutputColumnMaxHistogramNetObserver final : public DumpingNetObserver {
 public:
  OutputColumnMaxHistogramNetObserver(caffe2::NetBase* subject, const std::string& out_file_name,
                                      std::vector<std::string> observe_column_max_for_blobs,
                                      int nbins, int dump_freq = -1, bool mul_nets = false,
                                      std::string delimiter = " ")
      : DumpingNetObserver(subject, {.path = out_file_name,
                                     .statistic = Statistic::kColumnMax,
                                     .dump_freq = dump_freq,
                                     .text = {nbins, std::move(delimiter)},
                                     .include = std::move(observe_column_max_for_blobs),
                                     .mul_nets = mul_nets}) {}

  void DumpOutputColumnMaxHistogramFile() const { observation().WriteDump(); }
};

}  // namespace quantscope
