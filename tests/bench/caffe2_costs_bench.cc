// Times single Caffe2 operators on this processor, says how well convert/caffe2/rates.h predicts
// them, and fits the rates anew by least squares on the relative error.
#include <fmt/ranges.h>

#include <Eigen/QR>
#include <chrono>
#include <map>
#include <ranges>

#include "caffe2/core/operator.h"
#include "convert/caffe2/cost.h"
#include "convert/caffe2/layout.h"
#include "convert/caffe2/runner.h"
#include "quant/fail.h"
#include "tests/convert/caffe2/stages.h"

namespace quantscope::convert::c2 {
namespace {

struct Case {
  std::string family;
  Work work;
  double nanoseconds;
};

// The least time of each type of operator, as they take their turns in the net.
std::map<std::string, double> TimeOperators(const Model& model, const Batch& batch) {
  using Clock = std::chrono::steady_clock;
  Runner runner(model);
  runner.Run(batch);
  std::map<std::string, double> least;
  const auto deadline = Clock::now() + std::chrono::milliseconds(20);
  for (int run = 0; run < 5 || Clock::now() < deadline; ++run) {
    for (caffe2::OperatorBase* op : runner.net().GetOperators()) {
      const auto start = Clock::now();
      op->Run();
      const double time = std::chrono::duration<double, std::nano>(Clock::now() - start).count();
      double& best = least.try_emplace(op->type(), time).first->second;
      best = std::min(best, time);
    }
  }
  return least;
}

double TimeOfType(const std::map<std::string, double>& times, const std::string& type) {
  if (!times.contains(type)) Fail("the net has no {}, but only {}", type, std::views::keys(times));
  return times.at(type);
}

class Cases {
 public:
  // `build` adds one operator of this type to a net whose input has these dimensions.
  void Add(const std::string& type, const Dims& input,
           const std::function<std::string(NetBuilder&)>& build) {
    NetBuilder net(input);
    Stages stages(net.Finish({build(net)}), net.Samples(1));
    const auto node = std::ranges::find(stages.Measured().graph.nodes, type,
                                        [&](const Node& n) { return stages.graph.TypeOf(n); });
    const NodeWork work = WorkOf(stages.graph, *node);
    const ConversionWork conversions = WorkOf(stages.graph.values[stages.graph.inputs[0]]);
    const auto time = [&](const Graph& graph) {
      return TimeOperators(stages.Write(graph), stages.batches[0]);
    };

    Graph in_float = stages.InFloat();
    all.push_back({"float " + type, work.channels_first, TimeOfType(time(in_float), type)});
    if (input.size() == 4) {
      for (Node& each : in_float.nodes)
        each.transposed = TransposableSides(stages.model.predict_net, in_float, each).any();
      const auto times = time(in_float);
      all.push_back({"float " + type, work.channels_last, TimeOfType(times, type)});
      all.push_back({"conversions", conversions.transpose, TimeOfType(times, "NCHW2NHWC")});
    }
    if (!node->int8()) return;
    const auto times = time(stages.Fitted().graph);
    all.push_back({"int8 " + type, work.int8, TimeOfType(times, "Int8" + type)});
    all.push_back({"conversions", conversions.quantize, TimeOfType(times, "Int8Quantize")});
  }

  std::vector<Case> all;
};

void AddLayers(Cases& cases) {
  const auto conv = [&](const Dims& input, ConvSpec spec) {
    cases.Add("Conv", input, [&](NetBuilder& net) { return net.Conv("x", spec); });
  };
  for (const Dims& input : {Dims{1, 16, 56, 56},
                            {8, 16, 16, 16},
                            {1, 64, 28, 28},
                            {4, 32, 8, 8},
                            {1, 128, 14, 14},
                            {2, 256, 7, 7},
                            {1, 24, 40, 40}}) {
    const auto channels = static_cast<int>(input[1]);
    for (const int rows : {16, 64, 192}) {
      for (const int kernel : {1, 3}) conv(input, {rows, kernel});
    }
    conv(input, {.channels = channels, .stride = 2});
    conv(input, {.channels = channels, .groups = channels});
    conv(input, {.channels = channels, .groups = 2});
    conv(input, {.channels = channels, .dilation = 2});
  }
  for (const int rows : {8, 32, 64}) {
    conv({1, 3, 112, 112}, {rows, 7, 2});
    conv({1, 3, 112, 112}, {rows, 3, 2});
    conv({8, 1, 28, 28}, {rows, 5});
  }
  for (const int64_t items : {1, 16, 128, 1000}) {
    for (const int64_t columns : {16, 64, 512}) {
      for (const int64_t rows : {8, 32, 256}) {
        cases.Add("FC", {items, columns}, [&](NetBuilder& net) { return net.FC("x", rows); });
      }
    }
  }
}

void AddOthers(Cases& cases) {
  for (const Dims& input :
       {Dims{1, 64, 56, 56}, {4, 20, 16, 16}, {2, 128, 7, 7}, {1, 36, 28, 28}, {1, 8, 4, 4}}) {
    for (const std::string type : {"MaxPool", "AveragePool"}) {
      cases.Add(type, input, [&](NetBuilder& net) { return net.Pool(type, "x", 3, 2); });
    }
    // The pool before each shows that its input is an image, which a net's input need not be.
    const auto add = [&](const std::string& type, const auto& build) {
      cases.Add(type, input,
                [&](NetBuilder& net) { return build(net, net.Pool("MaxPool", "x", 3, 1, 1)); });
    };
    const auto mean = [](NetBuilder& net, const std::string& x) {
      return net.Op("AveragePool", {x}, {Arg("global_pooling", 1)});
    };
    add("AveragePool", mean);
    add("SpatialBN", [](NetBuilder& net, const std::string& x) { return net.BatchNorm(x); });
    add("Relu", [](NetBuilder& net, const std::string& x) { return net.Op("Relu", {x}); });
    add("Sum", [](NetBuilder& net, const std::string& x) { return net.Op("Sum", {x, x}); });
    add("Sum", [](NetBuilder& net, const std::string& x) { return net.Op("Sum", {x, x, x}); });
    add("Concat", [](NetBuilder& net, const std::string& x) { return net.Concat({x, x}); });
    add("Mul",
        [&](NetBuilder& net, const std::string& x) { return net.Op("Mul", {x, mean(net, x)}); });
  }
}

// Drops any term that would come out negative.
Eigen::VectorXd FitRates(Eigen::MatrixXd relative_work) {
  const Eigen::ArrayXd norms = relative_work.colwise().norm().array().max(1e-30);
  relative_work.array().rowwise() /= norms.transpose();
  while (true) {
    const Eigen::VectorXd rates = relative_work.completeOrthogonalDecomposition().solve(
        Eigen::VectorXd::Ones(relative_work.rows()));
    Eigen::Index worst = 0;
    if (rates.minCoeff(&worst) > -1e-9) return rates.array().max(0) / norms;
    relative_work.col(worst).setZero();
  }
}

void Report(const std::vector<Case>& cases) {
  std::vector<const Rate*> rates;
  Eigen::MatrixXd work = Eigen::MatrixXd::Zero(std::ssize(cases), 0);
  for (Eigen::Index row = 0; row < work.rows(); ++row) {
    for (const auto& [rate, units] : cases[row].work) {
      const auto column = std::ranges::find(rates, rate) - rates.begin();
      if (column == work.cols()) {
        rates.push_back(rate);
        work.conservativeResizeLike(Eigen::MatrixXd::Zero(work.rows(), column + 1));
      }
      work(row, column) += units / cases[row].nanoseconds;
    }
  }
  const Eigen::VectorXd fitted = FitRates(work);
  fmt::println("| Work | With VNNI | With AVX2 | Fitted here |\n|---|---|---|---|");
  for (Eigen::Index i = 0; i < fitted.size(); ++i) {
    fmt::println("| {} | {} | {} | {:.3g} |", rates[i]->name, rates[i]->with_vnni,
                 rates[i]->with_avx2, fitted[i]);
  }

  std::map<std::string, Eigen::Array4d> hits;
  for (Eigen::Index row = 0; row < work.rows(); ++row) {
    const auto& [family, amounts, nanoseconds] = cases[row];
    const Eigen::Array4d ratios(1, TimeOf(amounts, &Rate::with_vnni) / nanoseconds,
                                TimeOf(amounts, &Rate::with_avx2) / nanoseconds,
                                work.row(row).dot(fitted));
    for (const std::string& name : {family, std::string("all")}) {
      hits.try_emplace(name, Eigen::Array4d::Zero()).first->second +=
          ((ratios - 1).abs() < 0.25).cast<double>();
    }
  }
  fmt::println(
      "\n| Predicted within 25% | Cases | With VNNI | With AVX2 | Fitted here "
      "|\n|---|---|---|---|---|");
  for (const auto& [family, counts] : hits) {
    const Eigen::Array4d shares = 100 * counts / counts[0];
    fmt::println("| {} | {} | {:.0f}% | {:.0f}% | {:.0f}% |", family, counts[0], shares[1],
                 shares[2], shares[3]);
  }
}

}  // namespace
}  // namespace quantscope::convert::c2

int main() {
  quantscope::convert::c2::Cases cases;
  AddLayers(cases);
  AddOthers(cases);
  Report(cases.all);
}
