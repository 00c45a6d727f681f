#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace ranksim::detail {

/// XXH3, whose values are the same in every build and process.
std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed = 0);

inline std::uint64_t hash_text(std::string_view text) {
  return hash_bytes(std::as_bytes(std::span(text)));
}

/// Takes one more word into a hash. Each hash gives another result for each word.
constexpr std::uint64_t hash_word(std::uint64_t hash, std::uint64_t word) {
  const std::uint64_t product = (hash + word + 1) * 0x9E3779B97F4A7C15;
  return product ^ (product >> 32U);
}

/// Hashes integers and enums by value, so that their widths and padding do not matter.
template <class... Fields>
std::uint64_t hash_fields(Fields... fields) {
  const std::array<std::uint64_t, sizeof...(Fields)> words{static_cast<std::uint64_t>(fields)...};
  return hash_bytes(std::as_bytes(std::span(words)));
}

}  // namespace ranksim::detail
