#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/numerics/buffer.hpp"

namespace ranksim::detail {

/// The bytes of a tensor, which may have gaps between them, as a matrix's column has.
struct Footprint {
  /// `count` copies of what the strides before it describe, each `pitch` bytes after the last.
  struct Stride {
    std::int64_t count = 0;
    std::int64_t pitch = 0;
  };
  static constexpr std::size_t strides_max = 4;

  Footprint() = default;
  Footprint(Extent whole) : extent(whole) {}

  bool has_gaps() const { return !strides.empty(); }
  std::int64_t run_count() const;
  /// In the order of the strides.
  Extent run_at(std::int64_t index) const;
  /// Exact, and quick unless both have gaps.
  bool overlaps(const Footprint& other) const;

  /// From its first byte to its last.
  Extent extent{};
  /// With gaps: the bytes in a row, and how they repeat, innermost first.
  std::int64_t run = 0;
  std::vector<Stride> strides{};
};

struct MemoryUse {
  Footprint bytes;
  bool is_write = false;
  std::string label{};
  /// Two such uses do not race.
  bool is_atomic = false;
};

/// What becomes of undefined data, if there is any in `from`.
struct DataFlow {
  enum class Kind {
    /// Each element of `to` follows from the element at its place in `from`.
    by_element,
    /// All of `to` follows from all of `from`.
    from_any,
    /// All of `to` follows from some of `from`, so only a source with no defined byte tells.
    from_some,
    /// The program acts on all of it.
    decided_on,
    /// It is copied out of our sight, where the program may yet cut its padding off.
    copied_to_host,
  };

  Kind kind;
  Extent from;
  Extent to{};
  /// Only some of `from` is meant, so again only a source with no defined byte tells.
  bool has_gaps = false;
};

}  // namespace ranksim::detail
