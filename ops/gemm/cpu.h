// The CPU back end for guard.h. It hands each product to MKL or oneDNN.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "ops/gemm/guard.h"

namespace quantscope::gemm {

class OneDnnProduct;

// Keeps the code generated for its last product, so use one per operator and thread.
class CpuBackend {
 public:
  // For float32; oneDNN has no float64. kFastest depends only on the shape and the processor, so
  // the same inputs always round the same way.
  enum class Library { kFastest, kMkl, kOneDnn };

  explicit CpuBackend(Library library = Library::kFastest);
  ~CpuBackend();

  template <typename T>
  void Zero(T* out, int64_t count) {
    std::fill_n(out, count, T{0});
  }

  void Scale(float beta, const float* c, const Broadcast& broadcast, float* out, int64_t count);
  void Scale(double beta, const double* c, const Broadcast& broadcast, double* out, int64_t count);

  void Multiply(const Product& product, float alpha, const float* a, const float* b, Write write,
                float* out);
  void Multiply(const Product& product, double alpha, const double* a, const double* b, Write write,
                double* out);

 private:
  Library library_;
  std::unique_ptr<OneDnnProduct> onednn_;
};

}  // namespace quantscope::gemm
