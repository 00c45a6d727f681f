#pragma once

#include <string_view>

#include "core/kernels/kernel.hpp"
#include "core/tensor/tensor_state.hpp"

// What the training blocks have in common.
namespace ranksim::detail {

class RankContext;

/// Spans the collectives of one call of a block, so that reports say whose they are. It rejects a
/// call inside a batch, where the block could not wait for their results.
class BlockScope {
 public:
  /// Ranks whose `terms` differ get a `mismatch`, which quotes them.
  BlockScope(Caller caller, std::string terms);
  BlockScope(const BlockScope&) = delete;
  BlockScope& operator=(const BlockScope&) = delete;
  ~BlockScope();

 private:
  RankContext* context_;
};

/// Rejects a tensor that is not of float16, bfloat16, float32 or float64.
void require_wide_float(const TensorState& tensor, Caller caller, std::string_view role);
/// Rejects a tensor of another shape.
void require_shape(const TensorState& tensor, const Shape& shape, Caller caller,
                   std::string_view role);
/// Rejects a tensor on another device.
void require_device(const TensorState& tensor, const Device& device, Caller caller,
                    std::string_view role);

/// A dimension of the shape, where -1 is the last.
std::size_t resolve_dim(int dim, const Shape& shape, Caller caller);

/// Unlike `Rank::zeros`, it is no access of the program's, and never blocks.
Tensor allocate_zeros(const Device& device, Shape shape, DType dtype, Caller caller);

/// The elements of a tensor from `first` on, as a box.
Operand operand_of(const Tensor& tensor, const Box& box, std::int64_t first = 0);

}  // namespace ranksim::detail
