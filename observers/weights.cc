#include "observers/weights.h"

#include <set>

#include "c10/core/CopyBytes.h"
#include "c10/util/hash.h"
#include "caffe2/core/operator.h"
#include "observers/net_layout.h"

namespace quantscope {
namespace {

size_t HashTensor(const caffe2::Tensor& tensor) {
  constexpr size_t kPieceBytes = 4096;
  constexpr size_t kMostPieces = 256;
  const size_t bytes = tensor.nbytes();
  const size_t step = std::max(kPieceBytes, bytes / kMostPieces);
  size_t hash = bytes;
  char piece[kPieceBytes];
  for (size_t at = 0; at < bytes; at += step) {
    const size_t size = std::min(kPieceBytes, bytes - at);
    c10::CopyBytes(size, static_cast<const char*>(tensor.raw_data()) + at, tensor.GetDevice(),
                   piece, c10::Device(caffe2::CPU), /*async=*/false);
    hash = c10::hash_combine(hash, std::hash<std::string_view>()({piece, size}));
  }
  return hash;
}

}  // namespace

std::vector<const caffe2::Blob*> WeightsOf(caffe2::NetBase& net, const ObserverOptions& options) {
  const caffe2::NetDef& def = net.debug_def();
  std::set<std::string_view> written;
  for (const caffe2::OperatorDef& op : def.op()) {
    written.insert(op.output().begin(), op.output().end());
  }
  const std::vector<caffe2::OperatorBase*> ops = net.GetOperators();
  std::vector<const caffe2::Blob*> weights;
  for (const ExternalRead& read : ExternalReads(def)) {
    // What a Gather reads is as often a request's data as a table.
    const bool in_doubt = !options.inputs && def.op(read.op_index).type() == "Gather";
    if (in_doubt || IsInput(read, options) || written.contains(read.blob)) continue;
    weights.push_back(ops[read.op_index]->Inputs()[read.input_index]);
  }
  return weights;
}

uint64_t HashWeights(std::span<const caffe2::Blob* const> weights) {
  size_t hash = 0;
  for (const caffe2::Blob* blob : weights) {
    if (!blob->IsType<caffe2::Tensor>()) continue;
    const auto& tensor = blob->Get<caffe2::Tensor>();
    if (!tensor.defined() || tensor.numel() <= 0 || !tensor.storage_initialized()) continue;
    if (tensor.IsType<float>() || tensor.IsType<at::Half>() || tensor.IsType<double>()) {
      hash = c10::hash_combine(hash, HashTensor(tensor));
    }
  }
  return hash;
}

}  // namespace quantscope
