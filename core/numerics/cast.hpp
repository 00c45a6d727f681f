#pragma once

#include <cmath>
#include <limits>

#include "core/numerics/element.hpp"

namespace ranksim::detail {

/// C++ leaves the cases out of range undefined; this clamps them, and makes NaN 0, as CUDA does.
template <std::integral To>
RANKSIM_PORTABLE To truncate_saturating(double value) {
  using Range = std::numeric_limits<To>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Range::min())) return Range::min();
  if (value >= static_cast<double>(Range::max())) return Range::max();
  return static_cast<To>(value);
}

/// PyTorch's cast. It reaches a narrow float through float32, and so can round twice.
template <class To, class From>
RANKSIM_PORTABLE To cast(From element) {
  const auto value = value_of(element);
  if constexpr (std::same_as<To, Boolean>) {
    return {static_cast<std::uint8_t>(value != 0)};
  } else if constexpr (Narrow<To>) {
    return To::round(static_cast<double>(static_cast<float>(value)));
  } else if constexpr (std::integral<To> && AnyFloat<From>) {
    return truncate_saturating<To>(static_cast<double>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace ranksim::detail
