#include "core/algorithms/schedule.hpp"

#include "core/algorithms/collective.hpp"
#include "core/context/rank_context.hpp"
#include "core/support/assert.hpp"
#include "core/support/hash.hpp"

namespace ranksim::detail {
namespace {

/// What every rank of a collective must agree on, so that no transfer is taken for another call's.
std::uint64_t signature_of(const Call& call) {
  const std::int64_t count = call.type().is_in_place() ? call.block_count(call.outputs, 0) : 0;
  return hash_fields(call.sequence, call.kind, call.dtype, call.meta, call.op.kind, call.peer,
                     count, call.plan ? static_cast<const Plan&>(*call.plan).signature : 0);
}

CollectiveAlgorithm algorithm_for(const Call& call) {
  if (call.type().reduces) return reduce_by_plan;
  if (call.kind == CallKind::all_gather) return ring_all_gather;
  if (call.kind == CallKind::broadcast) return ring_broadcast;
  if (call.kind == CallKind::barrier || call.kind == CallKind::subgroup) return tree_barrier;
  const CollectiveAlgorithm direct = direct_algorithm(call.kind);
  if (direct == nullptr) broken_invariant("no algorithm carries out this call");
  return direct;
}

/// Whether the data flows only one way along the ring, so that a rank could leave it in a buffer
/// and finish before its peers had come. NCCL may wait for them, so these begin with a barrier, and
/// a program that counts on the buffer deadlocks here as it can on GPUs.
bool could_finish_alone(const Call& call) {
  const CallType& type = call.type();
  if (type.is_in_place()) return type.has_root() && call.block_count(call.outputs, 0) > 0;
  if (type.is_pairwise()) return false;
  const std::span<const Buffer> side = is_wide(type.output) ? call.outputs : call.inputs;
  int empty_blocks = 0;
  for (int block = 0; block < call.blocks(side); ++block)
    empty_blocks += call.block_count(side, block) == 0 ? 1 : 0;
  return empty_blocks > 0 && empty_blocks < call.blocks(side);
}

Collective collective_of(const Call& call, const GroupLayout& group, const Job& job) {
  return {.group = group,
          .call = call,
          .reduction = Reduction(call.dtype, call.op, group.size(), job.options->numerics,
                                 call.whole_factor),
          .element_bytes = size_of(call.dtype),
          .signature = signature_of(call),
          .inputs = call.inputs,
          .outputs = call.outputs};
}

Steps without_values(const Collective& call, CollectiveAlgorithm algorithm) {
  const auto sizes_of = [](std::span<const Buffer> buffers) {
    pooled::Vector<Buffer> sizes(buffers.begin(), buffers.end());
    for (Buffer& size : sizes) size.data = nullptr;
    return sizes;
  };
  const pooled::Vector<Buffer> inputs = sizes_of(call.inputs);
  const pooled::Vector<Buffer> outputs = sizes_of(call.outputs);
  Collective empty = call;
  empty.inputs = inputs;
  empty.outputs = outputs;
  empty.is_outline = true;
  Steps steps = algorithm(empty);
  co_yield steps;
}

Steps steps_of(const Collective& collective, Operation& operation, const Job& job,
               bool is_by_courier) {
  const Options& options = *job.options;
  const Call& call = collective.call;
  if (call.is_split()) {
    return tree_split(collective, options.cluster.ranks_per_host, job.shared_members,
                      operation.new_group);
  }
  const CollectiveAlgorithm algorithm = algorithm_for(call);
  if (is_by_courier) return without_values(collective, algorithm);
  const bool rounds = call.type().reduces && call.op != ReduceOp::min && call.op != ReduceOp::max;
  const std::optional<std::uint64_t> nudge = rounds ? options.tuning.nudge : std::nullopt;
  return call.parts > 1 || nudge ? coalesced(collective, algorithm, nudge) : algorithm(collective);
}

/// The sends to oneself pair with the receives in order; the dispatcher has checked that they do.
void copy_to_self(std::span<const Call> calls, int rank) {
  auto receive = calls.begin();
  for (const Call& send : calls) {
    if (send.kind != CallKind::send || send.peer != rank) continue;
    while (receive->kind != CallKind::recv || receive->peer != rank) ++receive;
    const Buffer source = send.inputs[0];
    const Buffer target = (receive++)->outputs[0];
    RANKSIM_ASSERT(source.count == target.count);
    if (send.meta || source.count == 0) continue;
    std::memmove(target.data, source.data,
                 static_cast<std::size_t>(source.count * size_of(send.dtype)));
  }
}

/// The data goes one way, and a token that says "my receive is posted" the other. The send ends
/// only with the token, so a program that counts on buffering deadlocks here as it can on GPUs.
Steps point_to_point(std::span<const Call> calls, int rank) {
  copy_to_self(calls, rank);
  for (const Call& call : calls) {
    if (!is_point_to_point(call.kind) || call.peer == rank) continue;
    const bool sends = call.kind == CallKind::send;
    const Buffer buffer = sends ? call.inputs[0] : call.outputs[0];
    const Lane lane = sends == (call.peer > rank) ? Lane::send_upward : Lane::send_downward;
    const std::uint64_t signature = hash_fields(call.dtype, call.meta, buffer.count);
    const auto transfer = [&](bool leaves, Buffer elements) {
      const Step::Kind kind = leaves ? Step::Kind::send : Step::Kind::receive;
      const std::int64_t bytes = elements.count * size_of(call.dtype);
      return Step{kind, lane, call.peer, elements.data, bytes, signature, &call};
    };
    const Buffer token;
    co_yield transfer(!sends, token);
    co_yield transfer(sends, buffer);
  }
  co_yield await_transfers;
}

}  // namespace

Steps outline(const Call& call, const GroupLayout& group, const Job& job) {
  RANKSIM_ASSERT(call.parts == 1 && !is_point_to_point(call.kind));
  const Collective collective = collective_of(call, group, job);
  if (could_finish_alone(call)) {
    Steps meeting = tree_barrier(collective);
    co_yield meeting;
  }
  Steps steps = without_values(collective, call.is_split() ? split_outline : algorithm_for(call));
  co_yield steps;
}

Steps schedule(Operation& operation, const GroupLayout& group, const Job& job, Courier* courier) {
  const auto tell = [&](void (DataObserver::*news)(const Call&), const Call& call) {
    if (operation.data_observer != nullptr && call.has_data())
      (operation.data_observer->*news)(call);
  };
  const auto tell_of_transfers = [&](void (DataObserver::*news)(const Call&)) {
    for (const Call& call : operation.calls) {
      if (is_point_to_point(call.kind)) tell(news, call);
    }
  };
  bool has_point_to_point = false;
  for (const Call& call : operation.calls) {
    if (is_point_to_point(call.kind)) {
      has_point_to_point = true;
      continue;
    }
    RANKSIM_ASSERT(call.sequence >= 1 && call.parts >= 1);
    const Collective collective = collective_of(call, group, job);
    if (!operation.begun_at) tell(&DataObserver::before_data, call);
    // From here on it is the in-place call, and so gives the same bits.
    if (call.is_out_of_place()) collective.copy(collective.output(0), collective.input(0));
    const bool is_by_courier = courier != nullptr && courier->takes(collective, operation);
    if (could_finish_alone(call)) {
      Steps meeting = tree_barrier(collective);
      co_yield meeting;
    }
    Steps steps = steps_of(collective, operation, job, is_by_courier);
    co_yield steps;
    tell(&DataObserver::after_data, call);
  }
  if (has_point_to_point) {
    tell_of_transfers(&DataObserver::before_data);
    Steps steps = point_to_point(operation.calls, group.rank);
    co_yield steps;
    tell_of_transfers(&DataObserver::after_data);
  }
}

}  // namespace ranksim::detail
