ranksim_library(core)
ranksim_unit(core values support numerics model kernels context memory tensor)
ranksim_unit(core calls net store algorithms engine group rank)
target_include_directories(ranksim_core SYSTEM PRIVATE ${RANKSIM_XXHASH_INCLUDE_DIR})
target_link_libraries(ranksim_core PUBLIC Eigen3::Eigen PRIVATE hwy::hwy)
set_property(SOURCE support/version.cpp PROPERTY COMPILE_DEFINITIONS
                                                 RANKSIM_VERSION="${PROJECT_VERSION}")
# These have no fused multiply-add, or add nothing that the kernels use.
set_property(
  SOURCE numerics/simd/casts.cpp numerics/simd/magnitudes.cpp numerics/simd/reductions.cpp
  PROPERTY COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL)")
# Without probes, one large frame could step over a stack's guard and into another rank's stack.
target_compile_options(ranksim_core PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-fstack-clash-protection>)
