#pragma once

#include "ops/binomial/operator.h"
#include "ops/gemm/operator.h"

// Registers every operator for TYPE, which is CPU or CUDA. Use it in namespace caffe2.
#define QUANTSCOPE_REGISTER_OPERATORS(TYPE, Device)                                         \
  namespace gemm = quantscope::gemm;                                                        \
  REGISTER_##TYPE##_OPERATOR(GuardedGemm, gemm::Op<Device, gemm::kGemm>);                   \
  REGISTER_##TYPE##_OPERATOR(GuardedGemv, gemm::Op<Device, gemm::kGemv>);                   \
  REGISTER_##TYPE##_OPERATOR(GuardedGer, gemm::Op<Device, gemm::kGer>);                     \
  REGISTER_##TYPE##_OPERATOR_WITH_ENGINE(MatMul, GUARDED, gemm::Op<Device, gemm::kMatMul>); \
  REGISTER_##TYPE##_OPERATOR_WITH_ENGINE(BatchMatMul, GUARDED,                              \
                                         gemm::Op<Device, gemm::kBatchMatMul>);             \
  REGISTER_##TYPE##_OPERATOR_WITH_ENGINE(FC, GUARDED, gemm::Op<Device, gemm::kFc>);         \
  REGISTER_##TYPE##_OPERATOR(Binomial, quantscope::binomial::Op<Device>)
