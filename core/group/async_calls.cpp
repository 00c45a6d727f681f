#include <ranksim/process_group.hpp>

#include "core/group/call_builder.hpp"
#include "core/group/dispatcher.hpp"

// What each call's arguments mean. The blocking forms are these and a wait.
namespace ranksim {

using detail::CallBuilder;
using detail::CallKind;

namespace {

constexpr auto in = CallBuilder::input;
constexpr auto out = CallBuilder::output;

CallBuilder::Tensors one(const Tensor& tensor) { return {&tensor, 1}; }

}  // namespace

Work ProcessGroup::all_reduce_async(Tensor tensor, ReduceOp op, CallOptions options) const {
  return CallBuilder(state_, CallKind::all_reduce, options).in_place(one(tensor)).op(op).issue();
}

Work ProcessGroup::all_reduce_coalesced_async(const Tensors& tensors, ReduceOp op,
                                              CallOptions options) const {
  return CallBuilder(state_, CallKind::all_reduce, options).in_place(tensors).op(op).issue();
}

Work ProcessGroup::reduce_async(Tensor tensor, int root, ReduceOp op, CallOptions options) const {
  CallBuilder call(state_, CallKind::reduce, options);
  return call.peer(root).in_place(one(tensor)).op(op).issue();
}

Work ProcessGroup::broadcast_async(Tensor tensor, int root, CallOptions options) const {
  return CallBuilder(state_, CallKind::broadcast, options).peer(root).in_place(one(tensor)).issue();
}

Work ProcessGroup::broadcast_coalesced_async(const Tensors& tensors, int root,
                                             CallOptions options) const {
  return CallBuilder(state_, CallKind::broadcast, options).peer(root).in_place(tensors).issue();
}

Work ProcessGroup::all_gather_async(Tensor output, Tensor input, CallOptions options) const {
  CallBuilder call(state_, CallKind::all_gather, options);
  return call.own_block(in, one(input)).equal_blocks(out, one(output)).issue();
}

Work ProcessGroup::all_gather_async(const Tensors& outputs, Tensor input,
                                    CallOptions options) const {
  CallBuilder call(state_, CallKind::all_gather, options);
  return call.own_block(in, one(input)).listed_blocks(out, outputs).issue();
}

Work ProcessGroup::all_gather_coalesced_async(const Tensors& outputs, const Tensors& inputs,
                                              CallOptions options) const {
  CallBuilder call(state_, CallKind::all_gather, options);
  return call.own_block(in, inputs).equal_blocks(out, outputs).issue();
}

Work ProcessGroup::reduce_scatter_async(Tensor output, Tensor input, ReduceOp op,
                                        CallOptions options) const {
  CallBuilder call(state_, CallKind::reduce_scatter, options);
  return call.own_block(out, one(output)).equal_blocks(in, one(input)).op(op).issue();
}

Work ProcessGroup::reduce_scatter_async(Tensor output, const Tensors& inputs, ReduceOp op,
                                        CallOptions options) const {
  CallBuilder call(state_, CallKind::reduce_scatter, options);
  return call.own_block(out, one(output)).listed_blocks(in, inputs).op(op).issue();
}

Work ProcessGroup::reduce_scatter_coalesced_async(const Tensors& outputs, const Tensors& inputs,
                                                  ReduceOp op, CallOptions options) const {
  CallBuilder call(state_, CallKind::reduce_scatter, options);
  return call.own_block(out, outputs).equal_blocks(in, inputs).op(op).issue();
}

Work ProcessGroup::gather_async(Tensor output, Tensor input, int root, CallOptions options) const {
  CallBuilder call(state_, CallKind::gather, options);
  call.peer(root).own_block(in, one(input));
  if (call.is_root()) call.equal_blocks(out, one(output));
  return call.issue();
}

Work ProcessGroup::gather_async(const Tensors& outputs, Tensor input, int root,
                                CallOptions options) const {
  CallBuilder call(state_, CallKind::gather, options);
  return call.peer(root).own_block(in, one(input)).root_list(out, outputs).issue();
}

Work ProcessGroup::scatter_async(Tensor output, Tensor input, int root, CallOptions options) const {
  CallBuilder call(state_, CallKind::scatter, options);
  call.peer(root).own_block(out, one(output));
  if (call.is_root()) call.equal_blocks(in, one(input));
  return call.issue();
}

Work ProcessGroup::scatter_async(Tensor output, const Tensors& inputs, int root,
                                 CallOptions options) const {
  CallBuilder call(state_, CallKind::scatter, options);
  return call.peer(root).own_block(out, one(output)).root_list(in, inputs).issue();
}

Work ProcessGroup::all_to_all_async(Tensor output, Tensor input, CallOptions options) const {
  return all_to_all_async(std::move(output), std::move(input), {}, {}, options);
}

Work ProcessGroup::all_to_all_async(Tensor output, Tensor input, const Splits& output_splits,
                                    const Splits& input_splits, CallOptions options) const {
  CallBuilder call(state_, CallKind::all_to_all, options);
  return call.row_blocks(in, input, input_splits).row_blocks(out, output, output_splits).issue();
}

Work ProcessGroup::all_to_all_async(const Tensors& outputs, const Tensors& inputs,
                                    CallOptions options) const {
  CallBuilder call(state_, CallKind::all_to_all, options);
  return call.listed_blocks(in, inputs).listed_blocks(out, outputs).issue();
}

Work ProcessGroup::send_async(Tensor tensor, int to, CallOptions options) const {
  return CallBuilder(state_, CallKind::send, options).peer(to).own_block(in, one(tensor)).issue();
}

Work ProcessGroup::recv_async(Tensor tensor, int from, CallOptions options) const {
  return CallBuilder(state_, CallKind::recv, options)
      .peer(from)
      .own_block(out, one(tensor))
      .issue();
}

Work ProcessGroup::barrier_async(CallOptions options) const {
  return CallBuilder(state_, CallKind::barrier, options).issue();
}

Work ProcessGroup::batch_async(const std::function<void()>& calls, CallOptions options) const {
  return usable(state_, "batch", options.site).context->dispatcher().batch(calls, options);
}

}  // namespace ranksim
