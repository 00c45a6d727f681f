#include "core/support/vectors.hpp"

namespace ranksim::detail {

Vectors widest_vectors() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    return Vectors::baseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return has_avx512 ? Vectors::avx512 : Vectors::avx2;
#else
  return Vectors::baseline;
#endif
}

// An initialiser that runs before this one gets the baseline.
Vectors vectors_in_use = widest_vectors();

}  // namespace ranksim::detail
