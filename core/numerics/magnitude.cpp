#include "core/numerics/magnitude.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/numerics/convert.hpp"
#include "core/numerics/element.hpp"
#include "core/numerics/simd/simd.hpp"

namespace ranksim::detail {

// Without their signs, floats order as their bits do, with infinity and then NaN on top. So one
// integer maximum finds all three.
void LargestMagnitude::add(Buffer buffer) {
  if (is_floating_point(dtype_))
    code_ = std::max(code_, simd::largest_code(buffer.data, size_of(dtype_), buffer.count));
}

double LargestMagnitude::value() const {
  if (dtype_ == DType::float32) return std::bit_cast<float>(static_cast<std::uint32_t>(code_));
  static_assert(std::endian::native == std::endian::little);
  return to_double(to_scalar(reinterpret_cast<const std::byte*>(&code_), dtype_));
}

double largest_magnitude(std::span<const Buffer> buffers, DType dtype) {
  LargestMagnitude largest(dtype);
  for (const Buffer& buffer : buffers) largest.add(buffer);
  return largest.value();
}

std::optional<std::int64_t> first_non_finite(std::span<const Buffer> buffers, DType dtype) {
  const double largest = largest_magnitude(buffers, dtype);
  if (std::isfinite(largest)) return std::nullopt;
  std::int64_t position = 0;
  for (const Buffer& buffer : buffers) {
    for (std::int64_t index = 0; index < buffer.count; ++index, ++position) {
      const Buffer element{buffer.data + (index * size_of(dtype)), 1};
      const double magnitude = largest_magnitude({&element, 1}, dtype);
      if (std::fpclassify(magnitude) == std::fpclassify(largest)) return position;
    }
  }
  return std::nullopt;
}

std::int64_t total_count(std::span<const Buffer> buffers) {
  std::int64_t count = 0;
  for (const Buffer& buffer : buffers) count += buffer.count;
  return count;
}

std::byte* element_at(std::span<const Buffer> buffers, DType dtype, std::int64_t index) {
  const Buffer* buffer = buffers.data();
  for (; index >= buffer->count; ++buffer) index -= buffer->count;
  return buffer->data + (index * size_of(dtype));
}

ValueRange range_of(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> ValueRange {
    if constexpr (Narrow<T>) {
      const long double highest = T{static_cast<T::Bits>(T::largest_code)}.widen();
      return {-highest, highest};
    } else if constexpr (std::same_as<T, Boolean>) {
      return {0, 1};
    } else {
      return {static_cast<long double>(std::numeric_limits<T>::lowest()),
              static_cast<long double>(std::numeric_limits<T>::max())};
    }
  });
}

double unit_roundoff(DType dtype) {
  return visit_dtype(dtype, []<class T> {
    if constexpr (Narrow<T>) {
      const auto above_one = static_cast<T::Bits>(T::round(1).bits + 1);
      return static_cast<double>(T{above_one}.widen() - 1) / 2;
    } else if constexpr (std::floating_point<T>) {
      return static_cast<double>(std::numeric_limits<T>::epsilon()) / 2;
    } else {
      return 0.0;
    }
  });
}

}  // namespace ranksim::detail
