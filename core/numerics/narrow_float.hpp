#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/support/portable.hpp"

namespace ranksim::detail {

/// What a value beyond a format's largest finite one becomes.
enum class OnOverflow { infinity, saturate };

/// A float of 8 or 16 bits. Without infinities (e4m3), the top exponent holds numbers too, and
/// only the code of all ones is NaN.
template <unsigned ExponentBits, unsigned MantissaBits, bool HasInfinity>
struct NarrowFloat {
  static constexpr unsigned magnitude_bits = ExponentBits + MantissaBits;
  using Bits = std::conditional_t<magnitude_bits == 7, std::uint8_t, std::uint16_t>;

  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr std::uint32_t sign_bit = 1U << magnitude_bits;
  /// CUDA's canonical NaN.
  static constexpr std::uint32_t nan_code = sign_bit - 1;
  static constexpr std::uint32_t infinity_code = ((1U << ExponentBits) - 1) << MantissaBits;
  static constexpr std::uint32_t largest_code = (HasInfinity ? infinity_code : nan_code) - 1;

  /// One rounding, to nearest with ties to even.
  RANKSIM_PORTABLE static NarrowFloat round(double value,
                                            OnOverflow overflow = OnOverflow::infinity) {
    constexpr unsigned wide_mantissa_bits = 52;
    constexpr int wide_bias = 1023;
    constexpr std::uint64_t implicit_one = std::uint64_t{1} << wide_mantissa_bits;
    if (std::isnan(value)) return {nan_code};

    const auto wide = std::bit_cast<std::uint64_t>(value);
    const int exponent = static_cast<int>((wide >> wide_mantissa_bits) & 0x7FFU) - wide_bias + bias;
    const std::uint64_t significand = (wide & (implicit_one - 1)) | implicit_one;
    // A subnormal result drops more bits; from 63 on, all that is left is zero.
    const auto dropped = std::min(
        wide_mantissa_bits - MantissaBits + static_cast<unsigned>(std::max(1 - exponent, 0)), 63U);
    const std::uint64_t half = std::uint64_t{1} << (dropped - 1);
    const std::uint64_t rounded =
        (significand + half - 1 + ((significand >> dropped) & 1U)) >> dropped;
    // The implicit one adds 1 to the exponent field, and so does a carry out of the mantissa.
    std::uint64_t code =
        (static_cast<std::uint64_t>(std::max(exponent - 1, 0)) << MantissaBits) + rounded;
    if (code > largest_code) {
      code = HasInfinity && overflow == OnOverflow::infinity ? infinity_code : largest_code;
    }
    return {static_cast<Bits>(code | ((wide >> 63U) << magnitude_bits))};
  }

  /// Exact.
  RANKSIM_PORTABLE float widen() const {
    constexpr unsigned shift = 23 - MantissaBits;
    const std::uint32_t code = bits & nan_code;
    float magnitude = 0;
    if (code > largest_code) {
      magnitude = HasInfinity && code == infinity_code ? std::numeric_limits<float>::infinity()
                                                       : std::numeric_limits<float>::quiet_NaN();
    } else if (ExponentBits < 8 && code < (1U << MantissaBits)) {
      constexpr auto smallest = static_cast<std::uint32_t>(128 - bias) - MantissaBits;
      magnitude = static_cast<float>(code) * std::bit_cast<float>(smallest << 23U);
    } else {
      magnitude =
          std::bit_cast<float>((code << shift) + (static_cast<std::uint32_t>(127 - bias) << 23U));
    }
    return (bits & sign_bit) != 0 ? -magnitude : magnitude;
  }

  Bits bits;
};

using Float16 = NarrowFloat<5, 10, true>;
using BFloat16 = NarrowFloat<8, 7, true>;
using Float8E4M3 = NarrowFloat<4, 3, false>;
using Float8E5M2 = NarrowFloat<5, 2, true>;

}  // namespace ranksim::detail
