#include "calibrate/samples/input_adapter.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "convert/passes/independence.h"
#include "quant/fail.h"
#include "quant/log.h"

namespace quantscope {
namespace {

template <typename From, typename To>
Tensor Converted(const Tensor& tensor, DataType type) {
  Tensor result(type, tensor.dims());
  std::copy_n(tensor.data<From>(), tensor.size(), result.data<To>());
  return result;
}

// Leaves the tensor as it is, for the net to refuse, if that would change its meaning.
Tensor AsType(const Tensor& tensor, DataType type) {
  using enum DataType;
  const std::pair change(tensor.type(), type);
  if (change == std::pair(kFloat64, kFloat32)) return Converted<double, float>(tensor, type);
  if (change == std::pair(kInt32, kInt64)) return Converted<int32_t, int64_t>(tensor, type);
  if (change == std::pair(kInt64, kInt32) &&
      std::all_of(tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.size(),
                  std::in_range<int32_t, int64_t>)) {
    return Converted<int64_t, int32_t>(tensor, type);
  }
  return tensor;
}

Batch AllInFloat32(Batch batch) {
  for (auto& [name, tensor] : batch) {
    tensor = tensor.type() == DataType::kUInt8
                 ? Converted<uint8_t, float>(tensor, DataType::kFloat32)
                 : AsType(tensor, DataType::kFloat32);
  }
  return batch;
}

}  // namespace

std::vector<std::string> SpareArrays(const Subject& subject,
                                     const std::vector<std::string>& names) {
  std::vector<std::string> spare;
  std::ranges::copy_if(names, std::back_inserter(spare),
                       [&](const auto& name) { return !subject.Takes(name); });
  const auto is_given = [&](const std::string& input) {
    return std::ranges::contains(names, input);
  };
  if (spare.size() == names.size() || !std::ranges::all_of(subject.inputs(), is_given))
    spare.clear();
  return spare;
}

// A Caffe2 net does not declare its types, so it is tried.
DataType InputAdapter::TypeFor(const std::string& name, const Batch& batch) const {
  if (const std::optional<DataType> declared = subject_->DeclaredType(name)) return *declared;
  const DataType given = batch.at(name).type();
  if (given != DataType::kFloat64 && given != DataType::kUInt8) return given;
  const auto net = subject_->source().stored()->Load();
  Batch trial = AllInFloat32(batch);
  const bool takes_floats = convert::Accepts(*net, trial);
  trial[name] = batch.at(name);
  if (convert::Accepts(*net, batch) || convert::Accepts(*net, trial)) return given;
  return takes_floats || given == DataType::kFloat64 ? DataType::kFloat32 : given;
}

Batch InputAdapter::Adapt(Batch batch) {
  if (const auto names = std::views::keys(batch); !std::ranges::equal(names, names_)) {
    names_.assign(names.begin(), names.end());
    spare_ = SpareArrays(*subject_, names_);
  }
  for (const std::string& name : spare_) {
    batch.erase(name);
    if (warned_.insert(name).second)
      LogWarning(fmt::format("'{}' is no input of the net, and is left out", name));
  }
  for (auto& [name, tensor] : batch) {
    const std::pair key(name, tensor.type());
    if (!wanted_.contains(key)) wanted_[key] = TypeFor(name, batch);
    if (tensor.type() == DataType::kUInt8 && wanted_[key] == DataType::kFloat32) {
      Fail(
          "the input '{}' takes float32, and was given uint8. Pixels can be scaled in many ways, "
          "so "
          "convert them as you do for inference, for example with x / 255",
          name);
    }
    tensor = AsType(tensor, wanted_[key]);
  }
  return batch;
}

}  // namespace quantscope
