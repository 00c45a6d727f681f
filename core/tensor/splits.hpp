#pragma once

#include <ranksim/flatten.hpp>

#include "core/tensor/tensor_state.hpp"

namespace ranksim::detail {

/// `ranksim::split_offsets`, for a call whose errors name its own argument, `role`.
SplitOffsets split_rows(const Shape& shape, std::span<const std::int64_t> splits, int parts,
                        Caller caller, std::string_view role);

}  // namespace ranksim::detail
