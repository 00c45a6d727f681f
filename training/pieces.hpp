#pragma once

#include <span>

#include "training/mesh_state.hpp"

// Moves the elements of sharded tensors.
namespace ranksim::detail {

/// A copy of `part` of a tensor that holds `region`. It never blocks.
Tensor cut_out(const TensorState& tensor, const Region& region, const Region& part, Caller caller);

/// Those dimensions of a region.
Region select(const Region& region, std::span<const std::size_t> dims);

/// Joins the pieces of a tensor that has only some of the layout's dimensions, which ascend.
Tensor gather_pieces(const LayoutState& layout, std::vector<std::size_t> dims, const Tensor& piece,
                     const CallOptions& options, Caller caller);
/// Joins the pieces of this rank's block.
Tensor gather_block(const LayoutState& layout, const Tensor& piece, const CallOptions& options,
                    Caller caller);

/// 0 to `count` - 1.
std::vector<std::size_t> all_dims(std::size_t count);

}  // namespace ranksim::detail
