#pragma once

#include <cstddef>
#include <cstdint>

namespace ranksim::detail {

// The same values as hash_bytes gives. The processor must have those instructions.
std::uint64_t hash_with_avx2(const void* bytes, std::size_t size, std::uint64_t seed);
std::uint64_t hash_with_avx512(const void* bytes, std::size_t size, std::uint64_t seed);

}  // namespace ranksim::detail
