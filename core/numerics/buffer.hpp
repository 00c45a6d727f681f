#pragma once

#include <cstddef>
#include <cstdint>

namespace ranksim::detail {

/// Pointer arithmetic under which the null pointer of a meta tensor stays null.
inline std::byte* offset_by(std::byte* data, std::int64_t bytes) {
  return data == nullptr ? nullptr : data + bytes;
}

/// A run of elements, whose dtype is known from elsewhere.
struct Buffer {
  std::byte* data = nullptr;  ///< Null for a meta tensor.
  std::int64_t count = 0;
};

/// A range of bytes, for telling whether two tensors overlap. It holds addresses, so it must not
/// reach a digest or a decision.
struct Extent {
  bool overlaps(const Extent& other) const {
    return space == other.space && begin < end && other.begin < other.end && begin < other.end &&
           other.begin < end;
  }
  friend bool operator==(const Extent&, const Extent&) = default;

  /// 0 for memory. Each meta allocation is an address space of its own.
  std::uintptr_t space = 0;
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

}  // namespace ranksim::detail
