#pragma once

/// Marks a function that GPU kernels call too.
#ifdef __CUDACC__
#define RANKSIM_PORTABLE __host__ __device__
#else
#define RANKSIM_PORTABLE
#endif

/// Before a short loop over an array that a GPU should keep in registers, and before a long one
/// whose copies would only use registers up.
#ifdef __CUDA_ARCH__
#define RANKSIM_UNROLL _Pragma("unroll")
#define RANKSIM_NO_UNROLL _Pragma("unroll 1")
#else
#define RANKSIM_UNROLL
#define RANKSIM_NO_UNROLL
#endif
