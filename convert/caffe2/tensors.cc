#include "convert/caffe2/tensors.h"

#include <ATen/Parallel.h>

#include "observers/element_types.h"
#include "quant/fail.h"

// Weak, because Caffe2 can be built on another BLAS.
extern "C" [[gnu::weak]] int MKL_Set_Num_Threads_Local(int threads);

namespace quantscope::convert::c2 {

Tensor ViewOf(const caffe2::Blob* blob) {
  if (blob == nullptr || !caffe2::BlobIsTensorType(*blob, caffe2::CPU)) return {};
  const auto& tensor = blob->Get<caffe2::Tensor>();
  const std::optional<ElementType> type = ElementTypeOf(tensor.dtype());
  if (!type || (tensor.numel() > 0 && !tensor.storage_initialized())) return {};
  return {tensor.IsType<bool>() ? DataType::kBool : ToDataType(*type),
          tensor.sizes().vec(),
          {std::shared_ptr<void>(), tensor.numel() > 0 ? tensor.raw_data() : nullptr}};
}

void Lend(const Tensor& tensor, const std::string& name, caffe2::Blob& blob) {
  if (tensor.is_opaque()) {
    auto* source = tensor.data<caffe2::Blob>();
    if (source != nullptr && source->GetRaw() != nullptr)
      blob.ShareExternal(source->GetRaw(), source->meta());
    return;
  }
  const std::optional<caffe2::TypeMeta> type = tensor.type() == DataType::kBool
                                                   ? caffe2::TypeMeta::Make<bool>()
                                                   : TypeMetaOf(*ToElementType(tensor.type()));
  if (!type) Fail("input '{}': Caffe2 has no unsigned tensors of 32 or 64 bits", name);
  caffe2::Tensor lent(tensor.dims(), caffe2::CPU);
  lent.ShareExternalPointer(tensor.data(), *type, tensor.bytes());
  caffe2::BlobSetTensor(&blob, std::move(lent));
}

std::string Gist(const std::exception& error) {
  const auto* enforced = dynamic_cast<const c10::Error*>(&error);
  std::string_view message = enforced != nullptr ? enforced->msg().c_str() : error.what();
  if (message.starts_with("[enforce fail at")) message.remove_prefix(message.find(']') + 1);
  message.remove_prefix(std::min(message.find_first_not_of(" ."), message.size()));
  message = message.substr(0, std::min(message.find('\n'), message.find("Error from operator")));
  return std::string(message.substr(0, std::min<size_t>(message.find_last_not_of(' ') + 1, 400)));
}

SerialLibraries::SerialLibraries() : aten_threads_(at::get_num_threads()) {
  if (MKL_Set_Num_Threads_Local) mkl_threads_ = MKL_Set_Num_Threads_Local(1);
}

SerialLibraries::~SerialLibraries() {
  if (MKL_Set_Num_Threads_Local) MKL_Set_Num_Threads_Local(mkl_threads_);
}

}  // namespace quantscope::convert::c2
