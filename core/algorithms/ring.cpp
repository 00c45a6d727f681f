#include <array>

#include "core/algorithms/collective.hpp"
#include "core/support/assert.hpp"

// Data flows from each rank to the next. The reduction that ends at rank r begins at r + 1, and is
// a left fold along the ring, which fixes every rounding.
namespace ranksim::detail {
namespace {

/// NCCL's chunk under the Simple protocol: half of its default buffer.
constexpr std::int64_t full_chunk_bytes = std::int64_t{2} << 20U;
constexpr std::int64_t chunk_alignment_bytes = 16;

std::int64_t divide_up(std::int64_t dividend, std::int64_t divisor) {
  RANKSIM_ASSERT(dividend >= 0 && divisor > 0);
  return (dividend / divisor) + static_cast<std::int64_t>(dividend % divisor != 0);
}

/// An all_reduce goes in *loops* of one *chunk* for each rank; chunk c ends at rank c. This is
/// NCCL's rule for the chunk of a loop that begins with `remaining` elements left. A meta tensor
/// has no bits to get right, and goes in one loop.
std::int64_t all_reduce_chunk(const Collective& call, std::int64_t remaining) {
  const std::int64_t alignment = chunk_alignment_bytes / call.element_bytes;
  const std::int64_t share = divide_up(remaining, call.size());
  if (call.call.meta) return share;
  return std::min(divide_up(share, alignment) * alignment, full_chunk_bytes / call.element_bytes);
}

/// The hop of one reduction through this rank, once the partial from the previous rank has arrived.
/// It leaves the new partial, or at the last rank the result, in `out`.
void reduce_hop(const Collective& call, int last_rank, std::byte* out, Buffer own,
                const std::byte* arrived) {
  if (last_rank == call.group.along_ring(-1)) {
    call.reduction.begin(out, own.data, own.count);
  } else {
    call.reduction.fold(out, own.data, arrived, own.count);
  }
  if (last_rank == call.rank()) call.reduction.finish(out, own.count);
}

Steps ring_all_reduce(const Collective& call) {
  const Buffer tensor = call.output(0);
  const int previous = call.group.along_ring(-1);
  const int next = call.group.along_ring(1);

  for (Buffer rest = tensor; rest.count > 0;) {
    const std::int64_t chunk = all_reduce_chunk(call, rest.count);
    // Late chunks may be empty. Visiting only the others keeps a small tensor on many ranks cheap.
    const auto chunks =
        static_cast<int>(std::min<std::int64_t>(divide_up(rest.count, chunk), call.size()));
    RANKSIM_ASSERT(chunk > 0 && chunks >= 1);
    // Chunks reach a rank in descending order, from that of the rank before it.
    const int first = std::min(previous, chunks - 1);

    for (int turn = 0; turn < chunks; ++turn) {
      const int owner = (first - turn + chunks) % chunks;
      const Buffer own = call.slice(rest, owner * chunk, chunk);
      if (owner == previous) {
        call.reduction.begin(own.data, own.data, own.count);
      } else {
        co_yield call.receive(previous, own, Intake::Mode::fold);
        co_yield await_transfers;
      }
      if (owner == call.rank()) call.reduction.finish(own.data, own.count);
      if (next != call.rank()) co_yield call.send(next, own);
    }
    for (int turn = 0; turn < chunks; ++turn) {
      const int owner = (first - turn + chunks) % chunks;
      if (owner == call.rank()) continue;
      const Buffer result = call.slice(rest, owner * chunk, chunk);
      co_yield call.receive(previous, result);
      co_yield await_transfers;
      if (owner != next) co_yield call.send(next, result);
    }
    rest = rest.count / call.size() < chunk ? Buffer{}
                                            : call.slice(rest, call.size() * chunk, rest.count);
  }
  co_yield await_transfers;
}

Steps ring_reduce_scatter(const Collective& call) {
  const int previous = call.group.along_ring(-1);
  RANKSIM_ASSERT(std::ssize(call.inputs) == call.size() && call.outputs.size() == 1);
  RANKSIM_ASSERT(call.output(0).count == call.input(call.rank()).count);
  const std::int64_t longest = std::ranges::max(call.inputs, {}, &Buffer::count).count;
  const std::int64_t chunk =
      call.call.meta ? longest : std::min(longest, full_chunk_bytes / call.element_bytes);
  // One partial arrives while the last one leaves.
  const Scratch partials = call.scratch(2 * chunk);
  std::array halves{partials.data(), offset_by(partials.data(), chunk * call.element_bytes)};

  for (std::int64_t first = 0; first < longest; first += chunk) {
    for (int distance = 1; distance <= call.size(); ++distance) {
      const int owner = call.group.along_ring(-distance);
      const Buffer own = call.slice(call.input(owner), first, chunk);
      if (own.count == 0) continue;
      std::swap(halves[0], halves[1]);
      const Buffer partial{halves[0], own.count};
      if (owner != previous) {
        co_yield call.receive(previous, partial);
        co_yield await_transfers;
      }
      if (owner == call.rank()) {
        reduce_hop(call, owner, call.slice(call.output(0), first, chunk).data, own, partial.data);
      } else {
        reduce_hop(call, owner, partial.data, own, partial.data);
        co_yield call.send(call.group.along_ring(1), partial);
      }
    }
    co_yield await_transfers;
  }
}

Steps ring_all_gather(const Collective& call) {
  RANKSIM_ASSERT(call.inputs.size() == 1 && std::ssize(call.outputs) == call.size());
  call.copy(call.output(call.rank()), call.input(0));
  for (int distance = 0; distance < call.size() - 1; ++distance) {
    const Buffer leaving = call.output(call.group.along_ring(-distance));
    const Buffer arriving = call.output(call.group.along_ring(-distance - 1));
    if (leaving.count > 0) co_yield call.send(call.group.along_ring(1), leaving);
    if (arriving.count > 0) co_yield call.receive(call.group.along_ring(-1), arriving);
    co_yield await_transfers;
  }
}

Steps ring_reduce(const Collective& call) {
  const Buffer tensor = call.output(0);
  const int root = call.call.peer;
  const int previous = call.group.along_ring(-1);
  const std::int64_t chunk = call.pipeline_chunk(tensor);
  const Scratch partials = call.scratch(2 * chunk);
  std::array halves{partials.data(), offset_by(partials.data(), chunk * call.element_bytes)};

  for (std::int64_t first = 0; first < tensor.count; first += chunk) {
    const Buffer own = call.slice(tensor, first, chunk);
    std::swap(halves[0], halves[1]);
    const Buffer partial{halves[0], own.count};
    if (root != previous) co_yield call.receive(previous, partial);
    co_yield await_transfers;
    reduce_hop(call, root, root == call.rank() ? own.data : partial.data, own, partial.data);
    if (root != call.rank()) co_yield call.send(call.group.along_ring(1), partial);
  }
  co_yield await_transfers;
}

Steps ring_broadcast(const Collective& call) {
  const Buffer tensor = call.output(0);
  const int root = call.call.peer;
  const int next = call.group.along_ring(1);
  const std::int64_t chunk = call.pipeline_chunk(tensor);

  for (std::int64_t first = 0; first < tensor.count; first += chunk) {
    const Buffer piece = call.slice(tensor, first, chunk);
    if (root != call.rank()) co_yield call.receive(call.group.along_ring(-1), piece);
    co_yield await_transfers;
    if (root != next) co_yield call.send(next, piece);
  }
  co_yield await_transfers;
}

}  // namespace

CollectiveAlgorithm ring_algorithm(CallKind kind) {
  if (kind == CallKind::all_reduce) return ring_all_reduce;
  if (kind == CallKind::reduce_scatter) return ring_reduce_scatter;
  if (kind == CallKind::all_gather) return ring_all_gather;
  if (kind == CallKind::reduce) return ring_reduce;
  if (kind == CallKind::broadcast) return ring_broadcast;
  return nullptr;
}

}  // namespace ranksim::detail
