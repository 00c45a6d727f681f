#pragma once

#include <bit>
#include <cmath>

#include "core/numerics/element.hpp"

// One hop of NCCL's arithmetic on sm_90, for one element. Partial results travel in the element
// type, so every hop rounds. A wider accumulator would hide the loss that users test for.
namespace ranksim::detail::nccl {

/// Rounds the result of one operation to `T`. A NaN becomes CUDA's canonical one, because which
/// payload the host keeps depends on the order in which a compiler puts the operands.
template <AnyFloat T, std::floating_point Wide>
RANKSIM_PORTABLE T rounded(Wide value) {
  if constexpr (Float8<T>) {
    // fp8 is computed in fp16, and narrowed with saturation.
    const float half = Float16::round(static_cast<double>(value)).widen();
    return T::round(static_cast<double>(half), OnOverflow::saturate);
  } else if constexpr (Half<T>) {
    return T::round(static_cast<double>(value));
  } else if constexpr (std::same_as<T, float>) {
    return std::isnan(value) ? std::bit_cast<float>(0x7FFF'FFFFU) : static_cast<float>(value);
  } else {
    return std::isnan(value) ? std::bit_cast<double>(0x7FFF'FFFF'FFFF'FFFFU) : value;
  }
}

/// The scalar of a PreMulSum, which has the collective's dtype.
template <AnyFloat T>
T scale_factor(double factor) {
  if constexpr (Narrow<T>) {
    return T::round(static_cast<double>(static_cast<float>(factor)),
                    Float8<T> ? OnOverflow::saturate : OnOverflow::infinity);
  } else {
    return static_cast<T>(factor);
  }
}

// Narrow floats add and multiply in float32. It has over twice their precision, so rounding there
// first changes nothing. Integers wrap, and so are computed unsigned.

template <class T>
RANKSIM_PORTABLE T add(T left, T right) {
  if constexpr (AnyFloat<T>) {
    return rounded<T>(value_of(left) + value_of(right));
  } else if constexpr (std::same_as<T, Boolean>) {
    return {std::max(left.byte, right.byte)};
  } else {
    return static_cast<T>(static_cast<std::uint64_t>(left) + static_cast<std::uint64_t>(right));
  }
}

template <class T>
RANKSIM_PORTABLE T multiply(T left, T right) {
  if constexpr (AnyFloat<T>) {
    return rounded<T>(value_of(left) * value_of(right));
  } else if constexpr (std::same_as<T, Boolean>) {
    return {multiply(left.byte, right.byte)};
  } else {
    return static_cast<T>(static_cast<std::uint64_t>(left) * static_cast<std::uint64_t>(right));
  }
}

/// A NaN loses to any number, and -0 is below +0.
template <bool Greatest, class T>
T extreme(T left, T right) {
  const auto a = value_of(left);
  const auto b = value_of(right);
  if constexpr (AnyFloat<T>) {
    const bool a_is_less = a < b || (a == b && std::signbit(a));
    return rounded<T>(std::isnan(b) || (!std::isnan(a) && a_is_less != Greatest) ? a : b);
  } else {
    return (a < b) != Greatest ? left : right;
  }
}

/// `value * factor + partial`. NCCL's compiler fuses this into one rounding, except for fp8.
template <AnyFloat T>
T multiply_add(T value, T factor, T partial) {
  if constexpr (Float8<T>) {
    return add(multiply(value, factor), partial);
  } else if constexpr (Half<T>) {
    // The product is exact in a double, but the sum may not be. Making an inexact sum odd keeps it
    // off the ties of T, so that rounding it again equals rounding once.
    const double product = static_cast<double>(value.widen()) * static_cast<double>(factor.widen());
    const auto addend = static_cast<double>(partial.widen());
    const double sum = product + addend;
    const double addend_kept = sum - product;
    const double lost = (product - (sum - addend_kept)) + (addend - addend_kept);
    const bool is_even = (std::bit_cast<std::uint64_t>(sum) & 1U) == 0;
    if (std::isfinite(sum) && lost != 0 && is_even) {
      return T::round(std::nextafter(sum, std::copysign(HUGE_VAL, lost)));
    }
    return T::round(sum);
  } else {
    return rounded<T>(std::fma(value, factor, partial));
  }
}

/// The division that ends an integer average, toward zero, or any average under HCCL.
template <class T>
RANKSIM_PORTABLE T divide(T sum, int ranks) {
  if constexpr (AnyFloat<T>) {
    return rounded<T>(static_cast<double>(value_of(sum)) / ranks);
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<T>(static_cast<std::int64_t>(sum) / ranks);
  } else {
    return static_cast<T>(static_cast<std::uint64_t>(sum) / static_cast<std::uint64_t>(ranks));
  }
}

}  // namespace ranksim::detail::nccl
