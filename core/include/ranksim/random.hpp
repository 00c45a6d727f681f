#pragma once

#include <cstdint>

namespace ranksim {

/// A SplitMix64 stream. Unlike the distributions of <random>, it gives the same numbers with
/// every compiler and standard library.
class Random {
 public:
  /// Streams of one seed are independent of each other.
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0)
      : state_(mix(mix(seed + increment) ^ stream)) {}

  std::uint64_t next() { return mix(state_ += increment); }

  /// A number in [0, bound); 0 if the bound is 0.
  std::uint64_t below(std::uint64_t bound) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(next()) * bound) >> 64U);
  }

  /// A number in [0, 1).
  double uniform() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

 private:
  static constexpr std::uint64_t increment = 0x9E3779B97F4A7C15;

  static constexpr std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31U);
  }

  std::uint64_t state_;
};

}  // namespace ranksim
