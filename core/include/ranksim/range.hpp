#pragma once

#include <algorithm>
#include <cstdint>

namespace ranksim {

/// From `begin` up to, but without, `end`.
struct Range {
  constexpr std::int64_t length() const { return end - begin; }
  friend constexpr bool operator==(const Range&, const Range&) = default;

  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Part `index` of a range that is cut into `parts`, 1 or more. The first parts take the remainder,
/// one each, and the last may be empty.
constexpr Range part_of(Range whole, std::int64_t parts, std::int64_t index) {
  const std::int64_t base = whole.length() / parts;
  const std::int64_t remainder = whole.length() % parts;
  const std::int64_t begin = whole.begin + (index * base) + std::min(index, remainder);
  return {begin, begin + base + (index < remainder ? 1 : 0)};
}

}  // namespace ranksim
