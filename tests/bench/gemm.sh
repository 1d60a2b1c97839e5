#!/usr/bin/env bash
# Guarded GEMM beside Caffe2's own operators, on one thread.
OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 exec gemm_bench "$@"
