#include <cstring>
#include <limits>

#include "core/numerics/simd/dispatch.hpp"
#include "core/numerics/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numerics/simd/magnitudes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ranksim::detail::simd::HWY_NAMESPACE {

/// The compiler vectorises this by itself, for each instruction set.
template <class Bits>
std::uint64_t largest_of(const std::byte* floats, std::int64_t count) {
  Bits largest = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    Bits bits = 0;
    std::memcpy(&bits, floats + (index * std::int64_t{sizeof bits}), sizeof bits);
    bits &= std::numeric_limits<Bits>::max();
    largest = bits > largest ? bits : largest;
  }
  return static_cast<std::uint64_t>(largest);
}

std::uint64_t largest_in_lanes(const std::byte* floats, std::int64_t element_bytes,
                               std::int64_t count) {
  switch (element_bytes) {
    case 1: return largest_of<std::int8_t>(floats, count);
    case 2: return largest_of<std::int16_t>(floats, count);
    case 4: return largest_of<std::int32_t>(floats, count);
    default: return largest_of<std::int64_t>(floats, count);
  }
}

}  // namespace ranksim::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ranksim::detail::simd {

std::uint64_t largest_code(const std::byte* floats, std::int64_t element_bytes,
                           std::int64_t count) {
  return RANKSIM_DISPATCH(largest_in_lanes)(floats, element_bytes, count);
}

}  // namespace ranksim::detail::simd
#endif
