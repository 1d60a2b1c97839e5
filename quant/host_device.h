#pragma once

// Marks a rule that CUDA kernels share with the CPU.
#ifdef __CUDACC__
#define QUANTSCOPE_HOST_DEVICE __host__ __device__
#else
#define QUANTSCOPE_HOST_DEVICE
#endif

// Unrolls a loop with a small, constant count.
#if defined(__CUDA_ARCH__)
#define QUANTSCOPE_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define QUANTSCOPE_UNROLL
#else
#define QUANTSCOPE_UNROLL _Pragma("GCC unroll 16")
#endif
