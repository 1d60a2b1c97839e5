#pragma once

// Marks a rule that CUDA kernels share with the CPU.
#ifdef __CUDACC__
#define QUANTSCOPE_HOST_DEVICE __host__ __device__
#else
#define QUANTSCOPE_HOST_DEVICE
#endif
