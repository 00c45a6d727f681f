#pragma once

/// Marks a function that GPU kernels call too.
#ifdef __CUDACC__
#define RANKSIM_PORTABLE __host__ __device__
#else
#define RANKSIM_PORTABLE
#endif

/// Before a short loop over an array that a GPU should keep in registers.
#ifdef __CUDA_ARCH__
#define RANKSIM_UNROLL _Pragma("unroll")
#else
#define RANKSIM_UNROLL
#endif
