#include "core/group/call_builder.hpp"

#include <ranksim/process_group.hpp>

#include "core/group/dispatcher.hpp"
#include "core/group/lone_call.hpp"
#include "core/group/overlap.hpp"
#include "core/group/work_state.hpp"
#include "core/numerics/reduction.hpp"
#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim {
namespace detail {
namespace {

class CallBuilder {
 public:
  enum Side { input, output };
  using Tensors = std::span<const Tensor>;

  /// `call` has its kind and site, and no more.
  CallBuilder(const GroupState& group, Call& call)
      : group_(&group), type_(call.type()), caller_{type_.name, call.site}, call_(call) {}

  void build(const CallArguments& arguments);

 private:
  int rank() const { return group_->layout.rank; }
  bool is_root() const { return call_.peer == rank(); }
  pooled::Vector<Buffer>& buffers(Side side) {
    return side == input ? call_.inputs : call_.outputs;
  }

  bool reads_in_place() const { return type_.in_place != InPlace::root_to_others || is_root(); }
  bool writes_in_place() const {
    return type_.in_place == InPlace::all_to_all ||
           (type_.in_place == InPlace::root_to_others) != is_root();
  }

  void lay_out(const CallArguments& arguments);
  void peer(int peer);
  void op(ReduceOp op);
  void in_place();
  [[gnu::noinline]] void out_of_place(const CallArguments& arguments);
  /// One tensor, or several to coalesce.
  void own_block(Side side, Tensors tensors);
  void wide_side(Side side, Blocks blocks, const CallArguments& arguments);
  /// Equal parts of each tensor, as large as the other side's.
  void equal_blocks(Side side, Tensors tensors);
  void listed_blocks(Side side, Tensors tensors);
  void row_blocks(Side side, const Tensor& tensor, std::span<const std::int64_t> splits);
  const TensorState& admit(Side side, const Tensor& tensor);
  const TensorState& take(Side side, const Tensor& tensor);
  void require_some(Tensors tensors) const;
  void add_block(Side side, const TensorState& tensor, std::int64_t first, std::int64_t count);
  void require_own_blocks_agree();
  void require_legal_overlap();

  const GroupState* group_;
  const CallType& type_;
  Caller caller_;
  Call& call_;
  const TensorState* first_tensor_ = nullptr;
  /// Parallel to the call's buffers, since a meta buffer has no address.
  std::array<pooled::Vector<Extent>, 2> extents_;
  std::int64_t total_bytes_ = 0;
};

std::string_view side_name(CallBuilder::Side side) {
  return side == CallBuilder::input ? "input" : "output";
}

std::string_view role_of(CallBuilder::Side side) {
  return side == CallBuilder::input ? "the input" : "the output";
}

void CallBuilder::peer(int peer) {
  const GroupLayout& layout = group_->layout;
  const bool is_transfer = is_point_to_point(call_.kind);
  if (peer < 0 || peer >= layout.size()) {
    caller_.reject(
        "expected a {} from 0 to {}, got {}{}", is_transfer ? "peer" : "root", layout.size() - 1,
        peer, layout.id == world_id ? "" : "; it is a rank within the group, not a world rank");
  }
  if (is_transfer && peer == layout.rank && !group_->context->dispatcher().in_batch()) {
    caller_.reject(
        "expected another rank as the peer, got this rank, {}; a send to oneself needs its receive "
        "in the same batch",
        peer);
  }
  call_.peer = peer;
}

void CallBuilder::op(ReduceOp op) {
  const DType dtype = call_.dtype;
  if (!has_op(dtype, op) && !group_->is_bare_nccl) {
    caller_.reject("{} expects {}, got {}", name_of(op),
                   op.kind == ReduceOp::Kind::avg ? "a dtype of numbers"
                                                  : "float16, bfloat16, float32 or float64",
                   name_of(dtype));
  }
  if (is_bitwise(op.kind) && !group_->takes_bitwise_ops)
    caller_.reject("NCCL has no {}", name_of(op));
  if (is_bitwise(op.kind) && is_floating_point(dtype))
    caller_.reject("{} expects a dtype of integers, got {}", name_of(op), name_of(dtype));
  call_.op = op;
}

[[gnu::always_inline]] inline const TensorState& CallBuilder::admit(Side side,
                                                                    const Tensor& tensor) {
  const TensorState& state = state_of(tensor, caller_, role_of(side));
  if (first_tensor_ == nullptr) {
    if (const Device* own = group_->context->job().device;
        &state.device() != own && !state.is_meta()) {
      caller_.reject("expected a tensor on the {} device, got one on the {} device", own->name(),
                     state.device().name());
    }
    first_tensor_ = &state;
    call_.dtype = state.dtype;
    call_.meta = state.is_meta();
  } else {
    require_alike(*first_tensor_, state, caller_);
  }
  if (__builtin_add_overflow(total_bytes_, state.bytes(), &total_bytes_))
    caller_.reject("expected tensors of under 2^63 bytes in all, but their offsets overflow");
  return state;
}

const TensorState& CallBuilder::take(Side side, const Tensor& tensor) {
  const TensorState& state = admit(side, tensor);
  (side == input ? call_.read : call_.written).push_back(tensor);
  return state;
}

void CallBuilder::require_some(Tensors tensors) const {
  if (tensors.empty()) caller_.reject("expected 1 tensor or more, got an empty list");
}

void CallBuilder::add_block(Side side, const TensorState& tensor, std::int64_t first,
                            std::int64_t count) {
  RANKSIM_ASSERT(first >= 0 && count >= 0 && count <= tensor.count - first);
  const std::int64_t element_bytes = size_of(tensor.dtype);
  buffers(side).push_back({offset_by(tensor.data(), first * element_bytes), count});
  Extent extent = tensor.extent();
  extent.begin += static_cast<std::uintptr_t>(first * element_bytes);
  extent.end = extent.begin + static_cast<std::uintptr_t>(count * element_bytes);
  extents_[side].push_back(extent);
}

void CallBuilder::in_place() {
  if (reads_in_place()) call_.read = call_.written;
  if (!writes_in_place()) call_.written.clear();
}

void CallBuilder::out_of_place(const CallArguments& arguments) {
  RANKSIM_ASSERT(type_.is_in_place() && arguments.inputs.size() == 1 &&
                 arguments.outputs.size() == 1);
  if (type_.has_root() && !is_root()) {
    const bool only_reads = type_.in_place == InPlace::all_to_root;
    const Tensors used = only_reads ? arguments.inputs : arguments.outputs;
    state_of(used[0], caller_, role_of(only_reads ? input : output));
    own_block(output, used);
    in_place();
    return;
  }
  own_block(input, arguments.inputs);
  own_block(output, arguments.outputs);
  if (call_.outputs[0].count != call_.inputs[0].count) {
    caller_.reject("expected an output of {}, as the input has, got {}",
                   count_of(call_.inputs[0].count, "element"), call_.outputs[0].count);
  }
  if (extents_[input][0] == extents_[output][0]) {
    extents_[input].clear();
    call_.inputs.clear();
    in_place();
  } else if (!group_->is_bare_nccl &&
             find_overlap(extents_[input], extents_[output]) != Overlap::none) {
    caller_.reject(
        "expected an input and an output that are apart, or exactly the same memory, but they "
        "overlap");
  }
}

void CallBuilder::own_block(Side side, Tensors tensors) {
  require_some(tensors);
  call_.parts = static_cast<int>(tensors.size());
  for (const Tensor& tensor : tensors) {
    const TensorState& state = take(side, tensor);
    add_block(side, state, 0, state.count);
  }
}

void CallBuilder::equal_blocks(Side side, Tensors tensors) {
  const Side other = side == input ? output : input;
  if (std::ssize(tensors) != call_.parts) {
    caller_.reject("expected {}, one for each {}, got {}", count_of(call_.parts, side_name(side)),
                   side_name(other), tensors.size());
  }
  const int ranks = group_->layout.size();
  for (std::size_t part = 0; part < tensors.size(); ++part) {
    const std::int64_t count = take(side, tensors[part]).count;
    const std::int64_t block = buffers(other)[part].count;
    if (count % ranks != 0 || count / ranks != block) {
      std::int64_t expected = 0;
      const bool overflows = __builtin_mul_overflow(block, ranks, &expected);
      caller_.reject("expected an {} of {}, the {}'s {} for each of {}, got {}", side_name(side),
                     overflows ? "a size that overflows 64 bits" : count_of(expected, "element"),
                     side_name(other), block, count_of(ranks, "rank"), count);
    }
  }
  for (int block = 0; block < ranks; ++block) {
    for (const Tensor& tensor : tensors) {
      const TensorState& state = *Access::state(tensor);
      add_block(side, state, state.count / ranks * block, state.count / ranks);
    }
  }
}

void CallBuilder::listed_blocks(Side side, Tensors tensors) {
  const int ranks = group_->layout.size();
  if (std::ssize(tensors) != ranks) {
    caller_.reject("expected a list of {}, one for each rank, got {}",
                   count_of(ranks, side_name(side)),
                   tensors.empty() ? "an empty list" : std::to_string(tensors.size()));
  }
  const TensorState* const own = type_.takes_splits() ? nullptr : first_tensor_;
  for (const Tensor& tensor : tensors) {
    const TensorState& state = take(side, tensor);
    add_block(side, state, 0, state.count);
  }
  const Shape& listed = tensors[static_cast<std::size_t>(rank())].shape();
  if (own != nullptr && listed != own->shape) {
    caller_.reject("expected {} {}, this rank's own, to have the shape {}, got {}", side_name(side),
                   rank(), format_list(own->shape), format_list(listed));
  }
}

void CallBuilder::row_blocks(Side side, const Tensor& tensor,
                             std::span<const std::int64_t> splits) {
  const TensorState& state = take(side, tensor);
  const SplitOffsets blocks =
      split_rows(state.shape, splits, group_->layout.size(), caller_, role_of(side));
  for (std::size_t block = 0; block < blocks.offsets.size(); ++block) {
    add_block(side, state, blocks.offsets[block], blocks.lengths[block]);
  }
}

void CallBuilder::wide_side(Side side, Blocks blocks, const CallArguments& arguments) {
  const Tensors tensors = side == input ? arguments.inputs : arguments.outputs;
  if (blocks == Blocks::per_rank_at_root && !is_root()) {
    if (!arguments.is_listed || tensors.empty()) return;
    caller_.reject("expected no {}s on rank {}, since the root is {}, got {}", side_name(side),
                   rank(), call_.peer, tensors.size());
  }
  if (arguments.is_listed) {
    listed_blocks(side, tensors);
  } else if (type_.takes_splits()) {
    require_some(tensors);
    row_blocks(side, tensors[0], side == input ? arguments.input_splits : arguments.output_splits);
  } else {
    equal_blocks(side, tensors);
  }
}

void CallBuilder::require_own_blocks_agree() {
  if (!type_.takes_splits()) return;
  const std::int64_t sent = call_.block_count(call_.inputs, rank());
  const std::int64_t received = call_.block_count(call_.outputs, rank());
  if (sent != received) {
    caller_.reject("expected room for the {} that rank {} sends itself, got {}",
                   count_of(sent, "element"), rank(), received);
  }
}

void CallBuilder::require_legal_overlap() {
  pooled::Vector<Extent>& inputs = extents_[input];
  pooled::Vector<Extent>& outputs = extents_[output];
  if (outputs.size() + inputs.size() < 2) return;
  RANKSIM_ASSERT(inputs.size() == call_.inputs.size() && outputs.size() == call_.outputs.size());

  // In the in-place form, this rank's block is the same on both sides. It then counts as output.
  if (!type_.takes_splits() && !inputs.empty() && !outputs.empty()) {
    const auto parts = static_cast<std::size_t>(call_.parts);
    const auto own = [&](pooled::Vector<Extent>& side) {
      return std::span(side).subspan(
          side.size() == parts ? 0 : static_cast<std::size_t>(rank()) * parts);
    };
    for (std::size_t part = 0; part < parts; ++part) {
      if (own(inputs)[part] == own(outputs)[part]) own(inputs)[part] = {};
    }
  }

  const Overlap overlap = find_overlap(inputs, std::move(outputs));
  if (group_->is_bare_nccl) {
    call_.has_bad_overlap = overlap != Overlap::none;
    return;
  }
  if (overlap == Overlap::two_outputs)
    caller_.reject("expected outputs that are apart, but two of them overlap");
  if (overlap == Overlap::input_and_output) {
    caller_.reject("expected an input and an output that are apart{}, but they overlap",
                   type_.takes_splits()
                       ? ", since it has no in-place form"
                       : fmt::format(", or that share exactly the block of rank {}", rank()));
  }
}

[[gnu::noinline]] void CallBuilder::lay_out(const CallArguments& arguments) {
  if (!type_.is_in_place()) {
    if (type_.input == Blocks::one) own_block(input, arguments.inputs);
    if (type_.output == Blocks::one) own_block(output, arguments.outputs);
    if (is_wide(type_.input)) wide_side(input, type_.input, arguments);
    if (is_wide(type_.output)) wide_side(output, type_.output, arguments);
  } else if (arguments.is_out_of_place) {
    out_of_place(arguments);
  } else {
    own_block(output, arguments.outputs);
    in_place();
  }
}

void CallBuilder::build(const CallArguments& arguments) {
  if (type_.peer != PeerRole::none) peer(arguments.peer);
  // The usual call. One buffer overlaps nothing, and needs no extent.
  const bool is_plain =
      type_.is_in_place() && !arguments.is_out_of_place && arguments.outputs.size() == 1;
  if (is_plain) {
    const Tensor& tensor = arguments.outputs[0];
    const TensorState& state = admit(output, tensor);
    call_.outputs.push_back({state.data(), state.count});
    if (reads_in_place()) call_.read.push_back(tensor);
    if (writes_in_place()) call_.written.push_back(tensor);
  } else {
    lay_out(arguments);
  }
  if (type_.reduces) op(arguments.op);
  if (!is_plain) {
    require_own_blocks_agree();
    require_legal_overlap();
  }
  for (const Tensor& tensor : call_.written) ++Access::state(tensor)->storage->version;
}

// Apart, since its Call would take stack from ranks that make only lone calls.
[[gnu::noinline]] Work issue_as_work(const Ref<GroupState>& group, CallKind kind,
                                     const CallArguments& arguments, const CallOptions& options,
                                     bool is_blocking) {
  Dispatcher& dispatcher = usable(group, name_of(kind), options.site).context->dispatcher();
  // Inside a batch the call is only collected, and the batch does the waiting.
  const bool waits = is_blocking && !dispatcher.in_batch() && !options.stream;
  Call call{.kind = kind, .site = options.site, .is_blocking = waits};
  CallBuilder(*group, call).build(arguments);
  Work work = dispatcher.issue(group, std::move(call), options);
  if (waits) work.wait(options.site);
  return work;
}

/// False if it cannot be a lone call.
[[gnu::always_inline]] inline bool call_alone(const Ref<GroupState>& group, CallKind kind,
                                              const CallArguments& arguments,
                                              const CallOptions& options) {
  const GroupState& state = usable(group, name_of(kind), options.site);
  LoneCall* const lone = state.context->dispatcher().lone_call(options);
  if (lone == nullptr) return false;
  const LoneCall::Use use(*lone, kind, options.site);
  CallBuilder(state, lone->call()).build(arguments);
  lone->carry_out(group, options);
  return true;
}

}  // namespace

Work issue_call(const ProcessGroup& group, CallKind kind, const CallArguments& arguments,
                const CallOptions& options, bool is_blocking) {
  const Ref<GroupState>& state = Access::state(group);
  if (is_blocking && call_alone(state, kind, arguments, options)) return {};
  return issue_as_work(state, kind, arguments, options, is_blocking);
}

}  // namespace detail

Work ProcessGroup::issue(Kind kind, const detail::CallArguments& arguments,
                         const CallOptions& options) const {
  return detail::issue_call(*this, kind, arguments, options);
}

void ProcessGroup::call(Kind kind, const detail::CallArguments& arguments,
                        const CallOptions& options) const {
  if (!detail::call_alone(state_, kind, arguments, options))
    detail::issue_as_work(state_, kind, arguments, options, true);
}

Work ProcessGroup::batch_async(const std::function<void()>& calls, CallOptions options) const {
  return usable(state_, "batch", options.site).context->dispatcher().batch(calls, options);
}

void ProcessGroup::batch(const std::function<void()>& calls, CallOptions options) const {
  const Work work = batch_async(calls, options);
  const detail::WorkState& state = *detail::Access::state(work);
  if (!state.context->dispatcher().in_batch() && !state.placement) work.wait(options.site);
}

}  // namespace ranksim
