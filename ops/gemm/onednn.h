// One float32 product as a oneDNN primitive, whose code is generated for its exact shape.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "ops/gemm/guard.h"

namespace quantscope::gemm {

class OneDnnProduct {
 public:
  // All that the generated code depends on.
  struct Key {
    Product product;
    float alpha = 1;
    Write write = Write::kOverwrite;
    int threads = 1;
    bool operator==(const Key&) const = default;
  };

  explicit OneDnnProduct(const Key& key);

  const Key& key() const { return key_; }
  void Run(const float* a, const float* b, float* out);

 private:
  Key key_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::matmul matmul_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

}  // namespace quantscope::gemm
