#include "quant/deployment.h"

#include <fmt/ranges.h>

#include "quant/json_fields.h"

namespace quantscope {
namespace {

constexpr std::string_view kFormatName = "quantscope-int8-params";
constexpr int kFormatVersion = 1;

DeployedTensor ReadTensor(json::element object) {
  DeployedTensor tensor{{json::NameField(object, "blob"), json::IntegerField<int>(object, "write")},
                        json::NameField(object, "stem"),
                        json::ParamsField(object, "params"),
                        json::ParamsField(object, "envelope")};
  const auto levels = json::Field<json::array>(object, "levels");
  auto* count = tensor.levels.begin();
  const auto read = [&](json::element level) { return level.get(*count++) == simdjson::SUCCESS; };
  if (levels.size() != tensor.levels.size() || !std::all_of(levels.begin(), levels.end(), read)) {
    Fail("the \"levels\" of {} are not {} counts", Describe(tensor.key), tensor.levels.size());
  }
  return tensor;
}

}  // namespace

std::map<TensorKey, QuantParams> ByKey(const std::vector<DeployedTensor>& tensors,
                                       QuantParams DeployedTensor::* which) {
  std::map<TensorKey, QuantParams> params;
  for (const DeployedTensor& tensor : tensors) params[tensor.key] = tensor.*which;
  return params;
}

std::string FormatDeployment(const Deployment& deployment) {
  std::vector<std::string> lines;
  lines.reserve(deployment.tensors.size());
  for (const auto& [key, stem, params, envelope, levels] : deployment.tensors) {
    lines.push_back(fmt::format(
        R"({{"blob":{},"write":{},"stem":{},"params":{},"envelope":{},"levels":[{}]}})",
        json::FormatName(key.blob), key.write, json::FormatName(stem), json::FormatParams(params),
        json::FormatParams(envelope), fmt::join(levels, ",")));
  }
  return fmt::format(
      "{{\"format\":\"{}\",\"version\":{},\"fingerprint\":{},\"sample_size\":{},\"tensors\":[\n{}"
      "\n]}}\n",
      kFormatName, kFormatVersion, json::FormatName(deployment.fingerprint), deployment.sample_size,
      fmt::join(lines, ",\n"));
}

Deployment ParseDeployment(const std::string& text, const std::string& source) {
  simdjson::dom::parser parser;
  json::element root;
  if (parser.parse(text).get(root) != simdjson::SUCCESS) json::FailOnSyntax(text, source);
  try {
    if (json::NameField(root, "format") != kFormatName) Fail("not a record of int8 parameters");
    if (const int version = json::IntegerField<int>(root, "version"); version != kFormatVersion) {
      Fail("format version {}, but this release reads {}", version, kFormatVersion);
    }
    Deployment deployment{json::NameField(root, "fingerprint"),
                          json::IntegerField<int64_t>(root, "sample_size", 1)};
    for (const json::element tensor : json::Field<json::array>(root, "tensors")) {
      deployment.tensors.push_back(ReadTensor(tensor));
    }
    return deployment;
  } catch (const Error& error) {
    Fail("{}: {}", source, error.what());
  }
}

}  // namespace quantscope
