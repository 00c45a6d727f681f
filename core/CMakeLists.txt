ranksim_library(core)
ranksim_unit(core calls support numerics model planning kernels context memory tensor streams net store
             algorithms engine group rank)
ranksim_unit(
  core wording LIGHT support/environment.cpp support/process.cpp support/sort.cpp support/suggest.cpp
  support/text.cpp model/failure.cpp model/fault.cpp model/fault_rules.cpp model/fault_spelling.cpp
  model/option_table.cpp model/options.cpp model/quantity.cpp model/tuning_variables.cpp
  model/tuning_words.cpp model/wiring_text.cpp memory/machine_memory.cpp)
target_include_directories(ranksim_core SYSTEM PRIVATE ${RANKSIM_XXHASH_INCLUDE_DIR})
target_link_libraries(ranksim_core PUBLIC Eigen3::Eigen PRIVATE hwy::hwy)
set_property(SOURCE support/version.cpp PROPERTY COMPILE_DEFINITIONS
                                                 RANKSIM_VERSION="${PROJECT_VERSION}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE support/hash_avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2)
  # GCC 12 takes the undefined lanes in its own intrinsics for a mistake (bug 105593).
  set_property(SOURCE support/hash_avx512.cpp
               PROPERTY COMPILE_OPTIONS -mavx512f $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
                        $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized>)
endif()
# These have no fused multiply-add, or add nothing that the kernels use.
set_property(
  SOURCE numerics/simd/casts.cpp numerics/simd/magnitudes.cpp numerics/simd/reductions.cpp
  PROPERTY COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL)")
# Without probes, one large frame could step over a stack's guard and into another rank's stack.
target_compile_options(ranksim_core PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-fstack-clash-protection>)
