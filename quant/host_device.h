#pragma once

// HOST_DEVICE marks a rule that CUDA kernels share with the CPU. DEVICE marks a part of a kernel,
// which tests compile for the CPU as well.
#ifdef __CUDACC__
#define QUANTSCOPE_HOST_DEVICE __host__ __device__
#define QUANTSCOPE_DEVICE __device__ __forceinline__
#else
#define QUANTSCOPE_HOST_DEVICE
#define QUANTSCOPE_DEVICE inline
#endif

// Unrolls a loop with a small, constant count.
#if defined(__CUDA_ARCH__)
#define QUANTSCOPE_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define QUANTSCOPE_UNROLL
#else
#define QUANTSCOPE_UNROLL _Pragma("GCC unroll 16")
#endif
