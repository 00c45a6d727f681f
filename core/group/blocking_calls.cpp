#include <ranksim/process_group.hpp>

#include "core/group/dispatcher.hpp"
#include "core/group/work_state.hpp"

namespace ranksim {
namespace {

/// Inside a batch the call has not been issued yet, and the batch does the waiting.
void finish(const Work& work, const CallOptions& options) {
  if (!detail::Access::state(work)->context->dispatcher().in_batch()) work.wait(options.site);
}

class BlockingScope {
 public:
  BlockingScope() { set(true); }
  BlockingScope(const BlockingScope&) = delete;
  BlockingScope& operator=(const BlockingScope&) = delete;
  ~BlockingScope() { set(false); }

 private:
  void set(bool is_blocking) const {
    if (context_ != nullptr) context_->dispatcher().set_blocking(is_blocking);
  }

  detail::RankContext* context_ = detail::RankContext::current();
};

template <class Issue>
void block_in(Issue issue, const CallOptions& options) {
  const BlockingScope scope;
  finish(issue(), options);
}

}  // namespace

void ProcessGroup::all_reduce(Tensor tensor, ReduceOp op, CallOptions options) const {
  block_in([&] { return all_reduce_async(std::move(tensor), op, options); }, options);
}

void ProcessGroup::reduce(Tensor tensor, int root, ReduceOp op, CallOptions options) const {
  block_in([&] { return reduce_async(std::move(tensor), root, op, options); }, options);
}

void ProcessGroup::broadcast(Tensor tensor, int root, CallOptions options) const {
  block_in([&] { return broadcast_async(std::move(tensor), root, options); }, options);
}

void ProcessGroup::all_gather(Tensor output, Tensor input, CallOptions options) const {
  block_in([&] { return all_gather_async(std::move(output), std::move(input), options); }, options);
}

void ProcessGroup::all_gather(const Tensors& outputs, Tensor input, CallOptions options) const {
  block_in([&] { return all_gather_async(outputs, std::move(input), options); }, options);
}

void ProcessGroup::reduce_scatter(Tensor output, Tensor input, ReduceOp op,
                                  CallOptions options) const {
  block_in([&] { return reduce_scatter_async(std::move(output), std::move(input), op, options); },
           options);
}

void ProcessGroup::reduce_scatter(Tensor output, const Tensors& inputs, ReduceOp op,
                                  CallOptions options) const {
  block_in([&] { return reduce_scatter_async(std::move(output), inputs, op, options); }, options);
}

void ProcessGroup::gather(Tensor output, Tensor input, int root, CallOptions options) const {
  block_in([&] { return gather_async(std::move(output), std::move(input), root, options); },
           options);
}

void ProcessGroup::gather(const Tensors& outputs, Tensor input, int root,
                          CallOptions options) const {
  block_in([&] { return gather_async(outputs, std::move(input), root, options); }, options);
}

void ProcessGroup::scatter(Tensor output, Tensor input, int root, CallOptions options) const {
  block_in([&] { return scatter_async(std::move(output), std::move(input), root, options); },
           options);
}

void ProcessGroup::scatter(Tensor output, const Tensors& inputs, int root,
                           CallOptions options) const {
  block_in([&] { return scatter_async(std::move(output), inputs, root, options); }, options);
}

void ProcessGroup::all_to_all(Tensor output, Tensor input, CallOptions options) const {
  block_in([&] { return all_to_all_async(std::move(output), std::move(input), options); }, options);
}

void ProcessGroup::all_to_all(Tensor output, Tensor input, const Splits& output_splits,
                              const Splits& input_splits, CallOptions options) const {
  block_in(
      [&] {
        return all_to_all_async(std::move(output), std::move(input), output_splits, input_splits,
                                options);
      },
      options);
}

void ProcessGroup::all_to_all(const Tensors& outputs, const Tensors& inputs,
                              CallOptions options) const {
  block_in([&] { return all_to_all_async(outputs, inputs, options); }, options);
}

void ProcessGroup::all_reduce_coalesced(const Tensors& tensors, ReduceOp op,
                                        CallOptions options) const {
  block_in([&] { return all_reduce_coalesced_async(tensors, op, options); }, options);
}

void ProcessGroup::broadcast_coalesced(const Tensors& tensors, int root,
                                       CallOptions options) const {
  block_in([&] { return broadcast_coalesced_async(tensors, root, options); }, options);
}

void ProcessGroup::all_gather_coalesced(const Tensors& outputs, const Tensors& inputs,
                                        CallOptions options) const {
  block_in([&] { return all_gather_coalesced_async(outputs, inputs, options); }, options);
}

void ProcessGroup::reduce_scatter_coalesced(const Tensors& outputs, const Tensors& inputs,
                                            ReduceOp op, CallOptions options) const {
  block_in([&] { return reduce_scatter_coalesced_async(outputs, inputs, op, options); }, options);
}

void ProcessGroup::send(Tensor tensor, int to, CallOptions options) const {
  block_in([&] { return send_async(std::move(tensor), to, options); }, options);
}

void ProcessGroup::recv(Tensor tensor, int from, CallOptions options) const {
  block_in([&] { return recv_async(std::move(tensor), from, options); }, options);
}

void ProcessGroup::barrier(CallOptions options) const {
  block_in([&] { return barrier_async(options); }, options);
}

void ProcessGroup::batch(const std::function<void()>& calls, CallOptions options) const {
  finish(batch_async(calls, options), options);
}

}  // namespace ranksim
