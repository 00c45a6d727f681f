#pragma once

#include "core/support/vectors.hpp"

namespace ranksim::detail::simd {

/// A form is null if the build has no use for it.
template <class Function>
Function* in_vectors_in_use(Function* baseline, decltype(baseline) avx2,
                            decltype(baseline) avx512) {
  if (vectors_in_use == Vectors::avx512 && avx512 != nullptr) return avx512;
  return vectors_in_use != Vectors::baseline && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace ranksim::detail::simd

// Highway's own dispatch needs its shared library, which calibrates a timer for 3 ms as it loads.
#define RANKSIM_DISPATCH(function)                                             \
  in_vectors_in_use(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                    HWY_CHOOSE_AVX3(function))
