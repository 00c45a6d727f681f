#pragma once

#include <span>

#include "core/numerics/buffer.hpp"
#include "core/support/pool.hpp"

namespace ranksim::detail {

enum class Overlap { none, two_outputs, input_and_output };

/// Inputs may overlap each other, since they are only read. It takes O(n log n).
Overlap find_overlap(std::span<const Extent> inputs, pooled::Vector<Extent> outputs);

}  // namespace ranksim::detail
