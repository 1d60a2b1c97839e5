#include "convert/graph/broadcast.h"

namespace quantscope::convert {
namespace {

using Extents = std::span<const int64_t>;

// Calls visit(small, large) for each element of the large tensor, with the small one's element
// that stands for it.
template <typename Visit>
void Pair(Extents small_dims, Extents large_dims, float* small, float* large, Visit visit) {
  const int64_t size = Product(large_dims);
  if (Product(small_dims) == size) {
    for (int64_t i = 0; i < size; ++i) visit(small[i], large[i]);
  } else if (Product(small_dims) == 1) {
    for (int64_t i = 0; i < size; ++i) visit(*small, large[i]);
  } else {
    const int64_t small_step = small_dims[0] == 1 ? 0 : Product(small_dims.subspan(1));
    const int64_t large_step = Product(large_dims.subspan(1));
    for (int64_t i = 0; i < large_dims[0]; ++i) {
      Pair(small_dims.subspan(1), large_dims.subspan(1), small + i * small_step,
           large + i * large_step, visit);
    }
  }
}

}  // namespace

Tensor BroadcastTo(const Tensor& tensor, const Dims& dims) {
  if (tensor.dims() == dims) return tensor;
  Tensor result(DataType::kFloat32, dims);
  Pair(tensor.dims(), dims, tensor.data<float>(), result.data<float>(),
       [](float small, float& large) { large = small; });
  return result;
}

Tensor SumTo(const Tensor& tensor, const Dims& dims) {
  if (tensor.dims() == dims) return tensor;
  Tensor result = Tensor::Zeros(dims);
  Pair(dims, tensor.dims(), result.data<float>(), tensor.data<float>(),
       [](float& small, float large) { small += large; });
  return result;
}

}  // namespace quantscope::convert
