#pragma once

#include <span>

#include "core/numerics/reduction.hpp"

namespace ranksim::detail {

/// What a receive does with its bytes. Reducing them as they come, while they are in the cache,
/// saves a copy of the whole transfer.
struct Intake {
  /// The last two are Reduction's, with the memory as one operand and as the result.
  enum class Mode : std::uint8_t { store, fold, merge };

  /// `arrived` holds whole elements, and is aligned for them.
  void take(std::byte* memory, std::span<const std::byte> arrived) const;

  Mode mode = Mode::store;
  const Reduction* reduction = nullptr;
};

}  // namespace ranksim::detail
