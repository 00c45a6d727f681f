#pragma once

#include <optional>
#include <ranksim/dtype.hpp>
#include <span>

#include "core/numerics/buffer.hpp"

namespace ranksim::detail {

// Buffers are in host memory, and their elements are counted through all of them in order.

/// Of floats: NaN if one is, and 0 for none.
double largest_magnitude(std::span<const Buffer> buffers, DType dtype);

/// The same, a buffer at a time.
class LargestMagnitude {
 public:
  explicit LargestMagnitude(DType dtype) : dtype_(dtype) {}

  void add(Buffer buffer);
  double value() const;

 private:
  DType dtype_;
  std::uint64_t code_ = 0;
};

/// The first NaN, or else the first infinity.
std::optional<std::int64_t> first_non_finite(std::span<const Buffer> buffers, DType dtype);

std::int64_t total_count(std::span<const Buffer> buffers);
std::byte* element_at(std::span<const Buffer> buffers, DType dtype, std::int64_t index);

/// The finite values of a dtype. A long double holds every 64-bit integer.
struct ValueRange {
  long double lowest;
  long double highest;
};
ValueRange range_of(DType dtype);

/// The largest relative error of one rounding to a float dtype.
double unit_roundoff(DType dtype);

}  // namespace ranksim::detail
