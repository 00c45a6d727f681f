#include <ranksim/process_group.hpp>

#include "core/group/work_state.hpp"

namespace ranksim {
namespace {

/// Inside a batch the call has not been issued yet, and the batch does the waiting.
void finish(const Work& work, const CallOptions& options) {
  if (!detail::Access::state(work)->context->dispatcher().in_batch()) work.wait(options.site);
}

}  // namespace

void ProcessGroup::all_reduce(Tensor tensor, ReduceOp op, CallOptions options) const {
  finish(all_reduce_async(std::move(tensor), op, options), options);
}

void ProcessGroup::reduce(Tensor tensor, int root, ReduceOp op, CallOptions options) const {
  finish(reduce_async(std::move(tensor), root, op, options), options);
}

void ProcessGroup::broadcast(Tensor tensor, int root, CallOptions options) const {
  finish(broadcast_async(std::move(tensor), root, options), options);
}

void ProcessGroup::all_gather(Tensor output, Tensor input, CallOptions options) const {
  finish(all_gather_async(std::move(output), std::move(input), options), options);
}

void ProcessGroup::all_gather(const Tensors& outputs, Tensor input, CallOptions options) const {
  finish(all_gather_async(outputs, std::move(input), options), options);
}

void ProcessGroup::reduce_scatter(Tensor output, Tensor input, ReduceOp op,
                                  CallOptions options) const {
  finish(reduce_scatter_async(std::move(output), std::move(input), op, options), options);
}

void ProcessGroup::reduce_scatter(Tensor output, const Tensors& inputs, ReduceOp op,
                                  CallOptions options) const {
  finish(reduce_scatter_async(std::move(output), inputs, op, options), options);
}

void ProcessGroup::gather(Tensor output, Tensor input, int root, CallOptions options) const {
  finish(gather_async(std::move(output), std::move(input), root, options), options);
}

void ProcessGroup::gather(const Tensors& outputs, Tensor input, int root,
                          CallOptions options) const {
  finish(gather_async(outputs, std::move(input), root, options), options);
}

void ProcessGroup::scatter(Tensor output, Tensor input, int root, CallOptions options) const {
  finish(scatter_async(std::move(output), std::move(input), root, options), options);
}

void ProcessGroup::scatter(Tensor output, const Tensors& inputs, int root,
                           CallOptions options) const {
  finish(scatter_async(std::move(output), inputs, root, options), options);
}

void ProcessGroup::all_to_all(Tensor output, Tensor input, CallOptions options) const {
  finish(all_to_all_async(std::move(output), std::move(input), options), options);
}

void ProcessGroup::all_to_all(Tensor output, Tensor input, const Splits& output_splits,
                              const Splits& input_splits, CallOptions options) const {
  finish(
      all_to_all_async(std::move(output), std::move(input), output_splits, input_splits, options),
      options);
}

void ProcessGroup::all_to_all(const Tensors& outputs, const Tensors& inputs,
                              CallOptions options) const {
  finish(all_to_all_async(outputs, inputs, options), options);
}

void ProcessGroup::all_reduce_coalesced(const Tensors& tensors, ReduceOp op,
                                        CallOptions options) const {
  finish(all_reduce_coalesced_async(tensors, op, options), options);
}

void ProcessGroup::broadcast_coalesced(const Tensors& tensors, int root,
                                       CallOptions options) const {
  finish(broadcast_coalesced_async(tensors, root, options), options);
}

void ProcessGroup::all_gather_coalesced(const Tensors& outputs, const Tensors& inputs,
                                        CallOptions options) const {
  finish(all_gather_coalesced_async(outputs, inputs, options), options);
}

void ProcessGroup::reduce_scatter_coalesced(const Tensors& outputs, const Tensors& inputs,
                                            ReduceOp op, CallOptions options) const {
  finish(reduce_scatter_coalesced_async(outputs, inputs, op, options), options);
}

void ProcessGroup::send(Tensor tensor, int to, CallOptions options) const {
  finish(send_async(std::move(tensor), to, options), options);
}

void ProcessGroup::recv(Tensor tensor, int from, CallOptions options) const {
  finish(recv_async(std::move(tensor), from, options), options);
}

void ProcessGroup::barrier(CallOptions options) const { finish(barrier_async(options), options); }

void ProcessGroup::batch(const std::function<void()>& calls, CallOptions options) const {
  finish(batch_async(calls, options), options);
}

}  // namespace ranksim
