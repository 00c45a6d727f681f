#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <ranksim/call_options.hpp>
#include <ranksim/reduce_op.hpp>
#include <ranksim/tensor.hpp>
#include <string_view>
#include <vector>

namespace ranksim {

namespace detail {
struct GroupState;
struct WorkState;
}  // namespace detail

/// A call in flight. Its tensors belong to it until `wait` returns.
class Work {
 public:
  Work() = default;

  /// Blocks until the call has finished, and throws its CommError if it failed.
  void wait(Site site = Site::here()) const;
  /// Whether `wait` would return or throw at once. It yields, so polling makes progress.
  bool done(Site site = Site::here()) const;

 private:
  friend struct detail::Access;
  detail::Ref<detail::WorkState> state_;
};

class GroupWork;

/// A handle to a group of ranks. Roots, peers and member lists are ranks within this group.
///
/// Every member makes the same collective calls in the same order. Calls on one group finish in the
/// order issued, and groups progress independently. Each call has an `_async` twin.
class ProcessGroup {
 public:
  using Tensors = std::vector<Tensor>;
  using Splits = std::vector<std::int64_t>;

  ProcessGroup() = default;

  int rank() const;
  int size() const;
  /// The world rank of each member, by its rank in this group.
  std::vector<int> members() const;
  /// Names the group in reports.
  ProcessGroup& set_label(std::string_view label);

  // In place.
  void all_reduce(Tensor tensor, ReduceOp op = ReduceOp::sum, CallOptions options = {}) const;
  /// Only the root's tensor changes.
  void reduce(Tensor tensor, int root, ReduceOp op = ReduceOp::sum, CallOptions options = {}) const;
  void broadcast(Tensor tensor, int root, CallOptions options = {}) const;

  // One side of each call below has a block per rank: equal parts of one tensor, or a list whose
  // sizes may differ. The other side may be exactly this rank's block (the in-place form), except
  // in all_to_all. No other overlap is allowed.
  void all_gather(Tensor output, Tensor input, CallOptions options = {}) const;
  void all_gather(const Tensors& outputs, Tensor input, CallOptions options = {}) const;
  void reduce_scatter(Tensor output, Tensor input, ReduceOp op = ReduceOp::sum,
                      CallOptions options = {}) const;
  void reduce_scatter(Tensor output, const Tensors& inputs, ReduceOp op = ReduceOp::sum,
                      CallOptions options = {}) const;
  /// Off the root, `output` is ignored and may be null, and `outputs` must be empty.
  void gather(Tensor output, Tensor input, int root, CallOptions options = {}) const;
  void gather(const Tensors& outputs, Tensor input, int root, CallOptions options = {}) const;
  /// Off the root, `input` is ignored and may be null, and `inputs` must be empty.
  void scatter(Tensor output, Tensor input, int root, CallOptions options = {}) const;
  void scatter(Tensor output, const Tensors& inputs, int root, CallOptions options = {}) const;
  void all_to_all(Tensor output, Tensor input, CallOptions options = {}) const;
  /// Splits count rows of dimension 0. An empty list means equal parts.
  void all_to_all(Tensor output, Tensor input, const Splits& output_splits,
                  const Splits& input_splits, CallOptions options = {}) const;
  void all_to_all(const Tensors& outputs, const Tensors& inputs, CallOptions options = {}) const;

  // Many tensors of one dtype, packed into one call. `outputs[i]` pairs with `inputs[i]`.
  void all_reduce_coalesced(const Tensors& tensors, ReduceOp op = ReduceOp::sum,
                            CallOptions options = {}) const;
  void broadcast_coalesced(const Tensors& tensors, int root, CallOptions options = {}) const;
  void all_gather_coalesced(const Tensors& outputs, const Tensors& inputs,
                            CallOptions options = {}) const;
  void reduce_scatter_coalesced(const Tensors& outputs, const Tensors& inputs,
                                ReduceOp op = ReduceOp::sum, CallOptions options = {}) const;

  /// A send finishes only once its receive is posted. They pair in order; there are no tags.
  void send(Tensor tensor, int to, CallOptions options = {}) const;
  void recv(Tensor tensor, int from, CallOptions options = {}) const;
  void barrier(CallOptions options = {}) const;

  /// Like ncclGroupStart and ncclGroupEnd: the calls that `calls` makes, on any group, return at
  /// once and are issued together when it ends. Sends and receives then run side by side, after
  /// the group's collectives, so a receive must not share memory with another or with a send. If
  /// `calls` throws, none is issued.
  void batch(const std::function<void()>& calls, CallOptions options = {}) const;

  /// Ranks of one color form a group, ordered by key and then by rank. No color gives no group.
  std::optional<ProcessGroup> split(std::optional<int> color, int key,
                                    CallOptions options = {}) const;
  /// Called by every rank, with the same list. Members are ordered by rank, as in PyTorch.
  std::optional<ProcessGroup> new_group(const std::vector<int>& members,
                                        CallOptions options = {}) const;
  /// As `new_group`, but called by the members only.
  ProcessGroup subgroup(const std::vector<int>& members, CallOptions options = {}) const;

  /// Fails this rank's pending and later calls on the group with BackendError, and closes its
  /// connections. A peer's call fails once it needs one of those, or else at its timeout.
  void abort(Site site = Site::here()) const;

  [[nodiscard]] Work all_reduce_async(Tensor tensor, ReduceOp op = ReduceOp::sum,
                                      CallOptions options = {}) const;
  [[nodiscard]] Work reduce_async(Tensor tensor, int root, ReduceOp op = ReduceOp::sum,
                                  CallOptions options = {}) const;
  [[nodiscard]] Work broadcast_async(Tensor tensor, int root, CallOptions options = {}) const;
  [[nodiscard]] Work all_gather_async(Tensor output, Tensor input, CallOptions options = {}) const;
  [[nodiscard]] Work all_gather_async(const Tensors& outputs, Tensor input,
                                      CallOptions options = {}) const;
  [[nodiscard]] Work reduce_scatter_async(Tensor output, Tensor input, ReduceOp op = ReduceOp::sum,
                                          CallOptions options = {}) const;
  [[nodiscard]] Work reduce_scatter_async(Tensor output, const Tensors& inputs,
                                          ReduceOp op = ReduceOp::sum,
                                          CallOptions options = {}) const;
  [[nodiscard]] Work gather_async(Tensor output, Tensor input, int root,
                                  CallOptions options = {}) const;
  [[nodiscard]] Work gather_async(const Tensors& outputs, Tensor input, int root,
                                  CallOptions options = {}) const;
  [[nodiscard]] Work scatter_async(Tensor output, Tensor input, int root,
                                   CallOptions options = {}) const;
  [[nodiscard]] Work scatter_async(Tensor output, const Tensors& inputs, int root,
                                   CallOptions options = {}) const;
  [[nodiscard]] Work all_to_all_async(Tensor output, Tensor input, CallOptions options = {}) const;
  [[nodiscard]] Work all_to_all_async(Tensor output, Tensor input, const Splits& output_splits,
                                      const Splits& input_splits, CallOptions options = {}) const;
  [[nodiscard]] Work all_to_all_async(const Tensors& outputs, const Tensors& inputs,
                                      CallOptions options = {}) const;
  [[nodiscard]] Work all_reduce_coalesced_async(const Tensors& tensors, ReduceOp op = ReduceOp::sum,
                                                CallOptions options = {}) const;
  [[nodiscard]] Work broadcast_coalesced_async(const Tensors& tensors, int root,
                                               CallOptions options = {}) const;
  [[nodiscard]] Work all_gather_coalesced_async(const Tensors& outputs, const Tensors& inputs,
                                                CallOptions options = {}) const;
  [[nodiscard]] Work reduce_scatter_coalesced_async(const Tensors& outputs, const Tensors& inputs,
                                                    ReduceOp op = ReduceOp::sum,
                                                    CallOptions options = {}) const;
  [[nodiscard]] Work send_async(Tensor tensor, int to, CallOptions options = {}) const;
  [[nodiscard]] Work recv_async(Tensor tensor, int from, CallOptions options = {}) const;
  [[nodiscard]] Work barrier_async(CallOptions options = {}) const;
  [[nodiscard]] Work batch_async(const std::function<void()>& calls,
                                 CallOptions options = {}) const;
  [[nodiscard]] GroupWork split_async(std::optional<int> color, int key,
                                      CallOptions options = {}) const;
  [[nodiscard]] GroupWork new_group_async(const std::vector<int>& members,
                                          CallOptions options = {}) const;
  [[nodiscard]] GroupWork subgroup_async(const std::vector<int>& members,
                                         CallOptions options = {}) const;

 private:
  friend struct detail::Access;
  detail::Ref<detail::GroupState> state_;
};

/// A group being made.
class GroupWork {
 public:
  /// The new group, unless this rank was left out of it.
  std::optional<ProcessGroup> wait(Site site = Site::here()) const;
  bool done(Site site = Site::here()) const { return state_.done(site); }

 private:
  friend struct detail::Access;
  GroupWork() = default;

  Work state_;
};

}  // namespace ranksim
