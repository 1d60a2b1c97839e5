#include <gtest/gtest.h>

#include "caffe2/core/operator.h"

namespace {

TEST(Linking, IsEnoughToRegisterTheOperators) {
  for (const char* key :
       {"GuardedGemm", "GuardedGemv", "GuardedGer", "Binomial", "MatMul_ENGINE_GUARDED",
        "BatchMatMul_ENGINE_GUARDED", "FC_ENGINE_GUARDED"}) {
    EXPECT_TRUE(caffe2::CPUOperatorRegistry()->Has(key)) << key;
#ifdef QUANTSCOPE_CUDA
    EXPECT_TRUE(caffe2::CUDAOperatorRegistry()->Has(key)) << key;
#endif
  }
}

}  // namespace
