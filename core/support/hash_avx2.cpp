// On x86-64 this file is compiled for AVX2, so it must use no inline function that others use.
#include "core/support/hash_wide.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ranksim::detail {

std::uint64_t hash_with_avx2(const void* bytes, std::size_t size, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace ranksim::detail
