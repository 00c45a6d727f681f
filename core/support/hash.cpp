#include "core/support/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/support/hash_wide.hpp"
#include "core/support/vectors.hpp"

namespace ranksim::detail {

std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed) {
  constexpr std::size_t scalar_bytes_max = 240;
  if (bytes.size() > scalar_bytes_max && vectors_in_use != Vectors::baseline) {
    const auto hash = vectors_in_use == Vectors::avx512 ? hash_with_avx512 : hash_with_avx2;
    return hash(bytes.data(), bytes.size(), seed);
  }
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace ranksim::detail
