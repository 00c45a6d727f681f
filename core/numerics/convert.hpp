#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ranksim/dtype.hpp>
#include <ranksim/scalar.hpp>
#include <string>

namespace ranksim::detail {

/// Casts `count` elements of host memory. The two ranges overlap only if the dtypes are equal.
void convert(const std::byte* source, DType from, std::byte* target, DType to, std::int64_t count);

/// Room for one element of any dtype.
struct alignas(8) ElementBytes {
  std::array<std::byte, 8> bytes{};
};

/// Floats take any number, rounded, and bool any as a truth value. Integers take only their own.
bool can_hold(DType dtype, Scalar value);
ElementBytes to_element(Scalar value, DType dtype);
/// The exact value of one element.
Scalar to_scalar(const std::byte* element, DType dtype);
double to_double(Scalar value);
std::string format_scalar(Scalar value);

}  // namespace ranksim::detail
