#include <ranksim/rank.hpp>

#include "core/context/rank_context.hpp"
#include "core/group/dispatcher.hpp"
#include "core/group/group_state.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim {

using namespace detail;

namespace {

/// Rejects a Rank that another rank's program got hold of.
RankContext& own(RankContext* context, Caller caller) {
  const RankContext& running = RankContext::require(caller.name, caller.site);
  if (&running != context) {
    caller.reject("expected the Rank of rank {}, got that of another; {}", running.rank(),
                  shared_variable_hint);
  }
  return *context;
}

Tensor allocate(RankContext* context, Shape shape, DType dtype, Caller caller) {
  return allocate_tensor(*own(context, caller).job().device, std::move(shape), dtype, caller);
}

}  // namespace

Scope::Scope(RankContext& context, std::string_view name) : context_(&context) {
  context.emit(ScopeEntered{name});
}

Scope::~Scope() { context_->emit(ScopeLeft{}); }

int Rank::rank() const { return context_->rank(); }
int Rank::size() const { return context_->options().ranks; }
int Rank::local_rank() const {
  return context_->job().local_rank.value_or(rank() % context_->options().cluster.ranks_per_host);
}
void* Rank::stream() const { return context_->job().device->stream(); }
int Rank::attempt() const { return context_->job().attempt; }
Backend Rank::backend() const { return context_->job().backend; }
ProcessGroup Rank::world() const { return context_->world(); }
Duration Rank::now() const {
  context_->pace({});
  return context_->platform().now();
}
Random& Rank::random() { return context_->program_random(); }
Net& Rank::net() { return context_->net(); }
Store& Rank::store(Site site) { return own(context_, {"store", site}).store(site); }

Tensor Rank::zeros(Shape shape, DType dtype, Site site) {
  return allocate(context_, std::move(shape), dtype, {"zeros", site}).fill(0, site);
}

Tensor Rank::full(Shape shape, Scalar value, DType dtype, Site site) {
  const Caller caller{"full", site};
  require_holdable(value, dtype, caller);
  return allocate(context_, std::move(shape), dtype, caller).fill(value, site);
}

Tensor Rank::from_host(const void* values, std::size_t count, Shape shape, DType dtype, Site site) {
  const Caller caller{"tensor", site};
  const std::int64_t expected = element_count(shape, dtype, caller);
  if (static_cast<std::size_t>(expected) != count) {
    reject(site, "tensor: expected {} for the shape {}, got {}", count_of(expected, "value"),
           format_list(shape), count);
  }
  const std::span bytes(static_cast<const std::byte*>(values),
                        static_cast<std::size_t>(expected * size_of(dtype)));
  return allocate(context_, std::move(shape), dtype, caller).copy_from_bytes(bytes, site);
}

Tensor Rank::borrow(void* device_memory, Shape shape, DType dtype, Site site) {
  const Caller caller{"borrow", site};
  return borrow_tensor(*own(context_, caller).job().device, device_memory, std::move(shape), dtype,
                       caller);
}

Tensor Rank::meta(Shape shape, DType dtype, Site site) {
  const Caller caller{"meta", site};
  own(context_, caller);
  return allocate_tensor(meta_device(), std::move(shape), dtype, caller);
}

void Rank::compute(Duration duration, Site site) {
  RankContext& context = own(context_, {"compute", site});
  if (duration < Duration::zero()) {
    reject(site, "compute: expected a duration of 0 or more, got {}", format_duration(duration));
  }
  context.compute(duration, site);
}

ProcessGroup Rank::regroup(CallOptions options) {
  own(context_, {"regroup", options.site}).regroup(options);
  return world();
}

void Rank::synchronize(Site site) {
  own(context_, {"synchronize", site}).dispatcher().synchronize(site);
  context_->job().device->synchronize();
}

void Rank::output(std::string name, Tensor tensor, Site site) {
  const Caller caller{"output", site};
  const TensorState& state = state_of(tensor, caller);
  const std::vector<std::byte> bytes = tensor.to_bytes(site);
  own(context_, caller).emit(OutputMade{name, {state.dtype, state.shape, bytes}});
}

void Rank::log(std::string_view text) {
  context_->pace({});
  context_->emit(Logged{text});
}

Scope Rank::scope(std::string_view name) { return {own(context_, {"scope", {}}), name}; }

void Rank::fail(std::string_view message, Site site) { context_->emit(CheckFailed{message, site}); }

void Rank::expect_replicated(ProcessGroup group, Tensor tensor, Site site) {
  const Caller caller{"expect_replicated", site};
  const GroupId id = usable(Access::state(group), caller.name, site).layout.id;
  const TensorState& state = state_of(tensor, caller);
  const std::vector<std::byte> bytes = tensor.to_bytes(site);
  own(context_, caller)
      .emit(ReplicaOffered{id, state.label, {state.dtype, state.shape, bytes}, site});
}

void Rank::discard(Tensor tensor, Site site) {
  const Caller caller{"discard", site};
  state_of(tensor, caller);
  own(context_, caller).emit(TensorDiscarded{&tensor});
}

Rank& this_rank(Site site) { return RankContext::require("this_rank", site).facade(); }

}  // namespace ranksim
