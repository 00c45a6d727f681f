#pragma once

#include <cstdint>
#include <type_traits>
#include <variant>

namespace ranksim {

/// A number of any C++ type. Unlike a double, it keeps 64-bit integers exact.
struct Scalar {
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Scalar(Number number) {
    if constexpr (std::is_floating_point_v<Number>) {
      value = static_cast<double>(number);
    } else if constexpr (std::is_signed_v<Number>) {
      value = static_cast<std::int64_t>(number);
    } else {
      value = static_cast<std::uint64_t>(number);
    }
  }

  std::variant<std::int64_t, std::uint64_t, double> value;
};

}  // namespace ranksim
