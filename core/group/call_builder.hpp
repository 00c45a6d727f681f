#pragma once

#include <span>

#include "core/group/group_state.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::detail {

/// Checks a call's arguments as it takes them, and issues the call only if all are good. Each
/// UsageError names the call, what was expected and what was given.
class CallBuilder {
 public:
  enum Side { input, output };
  using Tensors = std::span<const Tensor>;

  CallBuilder(const Ref<GroupState>& group, CallKind kind, const CallOptions& options);

  int rank() const { return group_->layout.rank; }
  bool is_root() const { return call_.peer == rank(); }

  /// The root, or the other end of a send or receive.
  CallBuilder& peer(int peer);
  /// After the tensors, whose dtype it is checked against.
  CallBuilder& op(ReduceOp op);

  /// The tensors of a call that works in place: one, or several to coalesce.
  CallBuilder& in_place(Tensors tensors);
  /// A side that has only this rank's block: one tensor, or several to coalesce.
  CallBuilder& own_block(Side side, Tensors tensors);
  /// A side that has a block for each rank, as equal parts of each tensor. After `own_block`.
  CallBuilder& equal_blocks(Side side, Tensors tensors);
  /// A side that has a tensor for each rank.
  CallBuilder& listed_blocks(Side side, Tensors tensors);
  /// A side whose rows are dealt out among the ranks.
  CallBuilder& row_blocks(Side side, const Tensor& tensor, const std::vector<std::int64_t>& splits);
  /// The list of a gather or scatter, which only the root has.
  CallBuilder& root_list(Side side, Tensors tensors);

  Work issue();

 private:
  pooled::Vector<Buffer>& buffers(Side side) {
    return side == input ? call_.inputs : call_.outputs;
  }
  const TensorState& take(Side side, const Tensor& tensor);
  void require_some(Tensors tensors) const;
  void add_block(Side side, const TensorState& tensor, std::int64_t first, std::int64_t count);
  void require_own_blocks_agree();
  void require_legal_overlap();

  const Ref<GroupState>& group_;
  Caller caller_;
  const CallOptions& options_;
  Call call_;
  const TensorState* first_tensor_ = nullptr;
  /// Parallel to the call's buffers, since a meta buffer has no address.
  std::array<pooled::Vector<Extent>, 2> extents_;
  std::int64_t total_bytes_ = 0;
};

}  // namespace ranksim::detail
