#include "ops/gemm/onednn.h"

namespace quantscope::gemm {
namespace {

using dnnl::memory;

memory::desc Matrices(int64_t batch, int64_t rows, int64_t columns, bool transposed) {
  return {{batch, rows, columns},
          memory::data_type::f32,
          transposed ? memory::format_tag::acb : memory::format_tag::abc};
}

}  // namespace

OneDnnProduct::OneDnnProduct(const Key& key) : key_(key) {
  const Product& p = key.product;
  const auto a = Matrices(p.stride_a == 0 ? 1 : p.batch, p.m, p.k, p.trans_a);
  const auto b = Matrices(p.stride_b == 0 ? 1 : p.batch, p.k, p.n, p.trans_b);
  const auto out = Matrices(p.batch, p.m, p.n, false);

  dnnl::primitive_attr attributes;
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  // The default scratchpad belongs to the creating thread, and an operator may move between
  // threads.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (key.alpha != 1) {
    attributes.set_scales_mask(DNNL_ARG_WEIGHTS, 0);
    arguments_[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] =
        memory({{1}, memory::data_type::f32, memory::format_tag::a}, engine_, &key_.alpha);
  }
  if (key.write == Write::kAccumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }

  const dnnl::matmul::primitive_desc description(engine_, a, b, out, attributes);
  matmul_ = dnnl::matmul(description);
  arguments_[DNNL_ARG_SRC] = memory(a, engine_, DNNL_MEMORY_NONE);
  arguments_[DNNL_ARG_WEIGHTS] = memory(b, engine_, DNNL_MEMORY_NONE);
  arguments_[DNNL_ARG_DST] = memory(out, engine_, DNNL_MEMORY_NONE);
  arguments_[DNNL_ARG_SCRATCHPAD] = memory(description.scratchpad_desc(), engine_);
}

void OneDnnProduct::Run(const float* a, const float* b, float* out) {
  arguments_[DNNL_ARG_SRC].set_data_handle(const_cast<float*>(a));
  arguments_[DNNL_ARG_WEIGHTS].set_data_handle(const_cast<float*>(b));
  arguments_[DNNL_ARG_DST].set_data_handle(out);
  matmul_.execute(stream_, arguments_);
  stream_.wait();
}

}  // namespace quantscope::gemm
