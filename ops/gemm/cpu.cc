#include "ops/gemm/cpu.h"

#include <mkl_cblas.h>
#include <omp.h>

#include "ops/gemm/onednn.h"

namespace quantscope::gemm {
namespace {

template <typename T>
struct Mkl;

template <>
struct Mkl<float> {
  static constexpr auto kDot = cblas_sdot;
  static constexpr auto kGemv = cblas_sgemv;
  static constexpr auto kGemm = cblas_sgemm;
  static constexpr auto kGemmBatch = cblas_sgemm_batch_strided;
};

template <>
struct Mkl<double> {
  static constexpr auto kDot = cblas_ddot;
  static constexpr auto kGemv = cblas_dgemv;
  static constexpr auto kGemm = cblas_dgemm;
  static constexpr auto kGemmBatch = cblas_dgemm_batch_strided;
};

CBLAS_TRANSPOSE Op(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }

// One matrix of the batch, by the narrowest routine that fits, as it has the least overhead.
template <typename T>
void MultiplyOne(const Product& p, T alpha, const T* a, const T* b, T beta, T* out) {
  const auto gemv = [&](const T* matrix, int rows, bool transposed, const T* vector) {
    const int columns = transposed ? rows : p.k;
    Mkl<T>::kGemv(CblasRowMajor, Op(transposed), transposed ? p.k : rows, columns, alpha, matrix,
                  columns, vector, 1, beta, out, 1);
  };
  if (p.m == 1 && p.n == 1) {
    *out = alpha * Mkl<T>::kDot(p.k, a, 1, b, 1) + (beta == 0 ? 0 : *out);
  } else if (p.n == 1) {
    gemv(a, p.m, p.trans_a || p.k == 1, b);
  } else if (p.m == 1) {
    gemv(b, p.n, !p.trans_b || p.k == 1, a);
  } else {
    Mkl<T>::kGemm(CblasRowMajor, Op(p.trans_a), Op(p.trans_b), p.m, p.n, p.k, alpha, a, p.lda(), b,
                  p.ldb(), beta, out, p.n);
  }
}

template <typename T>
void MultiplyWithMkl(const Product& p, T alpha, const T* a, const T* b, Write write, T* out) {
  const T beta = write == Write::kAccumulate ? 1 : 0;
  // The batched call has 32-bit strides, and would gain nothing on matrices that outgrow them.
  if (p.batch > 1 && std::max({p.stride_a, p.stride_b, p.stride_out()}) * p.batch <= INT32_MAX) {
    return Mkl<T>::kGemmBatch(CblasRowMajor, Op(p.trans_a), Op(p.trans_b), p.m, p.n, p.k, alpha, a,
                              p.lda(), p.stride_a, b, p.ldb(), p.stride_b, beta, out, p.n,
                              p.stride_out(), p.batch);
  }
  for (int i = 0; i < p.batch; ++i) {
    MultiplyOne(p, alpha, a + i * p.stride_a, b + i * p.stride_b, beta, out + i * p.stride_out());
  }
}

// MKL uses AVX-512 only on Intel's processors; oneDNN uses it wherever it exists.
bool MklLeavesWidthUnused() {
#ifdef __x86_64__
  return !__builtin_cpu_is("intel") && __builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

// A oneDNN call costs 0.3 us more, and a small A cannot earn back its copy of a transposed B. The
// limits were fitted to random shapes on Zen 5.
bool OneDnnIsFaster(const Product& p) {
  if (p.trans_b && (std::min(p.m, p.n) < 4 || int64_t{p.m} * p.k < 160)) return false;
  const double work = static_cast<double>(p.stride_out()) * p.k;
  return work * p.batch >= 64'000 && work >= 1000 && std::min({p.m, p.n, p.k}) >= 2 &&
         MklLeavesWidthUnused();
}

}  // namespace

CpuBackend::CpuBackend(Library library) : library_(library) {}
CpuBackend::~CpuBackend() = default;

void CpuBackend::Scale(float beta, const float* c, const Broadcast& broadcast, float* out,
                       int64_t count) {
  broadcast.Expand(c, 0, count, out, [beta](float value) { return beta * value; });
}

void CpuBackend::Scale(double beta, const double* c, const Broadcast& broadcast, double* out,
                       int64_t count) {
  broadcast.Expand(c, 0, count, out, [beta](double value) { return beta * value; });
}

void CpuBackend::Multiply(const Product& product, float alpha, const float* a, const float* b,
                          Write write, float* out) {
  if (library_ == Library::kFastest ? !OneDnnIsFaster(product) : library_ == Library::kMkl) {
    return MultiplyWithMkl(product, alpha, a, b, write, out);
  }
  const OneDnnProduct::Key key{product, alpha, write, omp_get_max_threads()};
  if (!onednn_ || onednn_->key() != key) onednn_ = std::make_unique<OneDnnProduct>(key);
  onednn_->Run(a, b, out);
}

void CpuBackend::Multiply(const Product& product, double alpha, const double* a, const double* b,
                          Write write, double* out) {
  MultiplyWithMkl(product, alpha, a, b, write, out);
}

}  // namespace quantscope::gemm
