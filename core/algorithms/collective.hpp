#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>

#include "core/algorithms/steps.hpp"
#include "core/model/call.hpp"
#include "core/model/group_layout.hpp"
#include "core/numerics/reduction.hpp"
#include "core/planning/plan.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {

class SharedMembers;

/// Working memory for one algorithm. Like the tensors, it has no bytes in a meta call.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes)
      : size_(static_cast<std::size_t>(bytes)),
        memory_(bytes == 0 ? nullptr : static_cast<std::byte*>(Pool::allocate(size_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (memory_ != nullptr) Pool::free(memory_, size_);
  }

  std::byte* data() const { return memory_; }

 private:
  std::size_t size_;
  std::byte* memory_;
};

/// One rank's part in a collective, as its algorithm sees it: one buffer for each block.
struct Collective {
  int rank() const { return group.rank; }
  int size() const { return group.size(); }
  bool has_values() const { return !call.meta && !is_outline; }
  std::int64_t bytes(Buffer buffer) const { return buffer.count * element_bytes; }
  const Plan& plan() const { return static_cast<const Plan&>(*call.plan); }
  Buffer input(int block) const { return inputs[static_cast<std::size_t>(block)]; }
  Buffer output(int block) const { return outputs[static_cast<std::size_t>(block)]; }

  Step send(int peer, Buffer buffer) const {
    return {Step::Kind::send, Lane::collective, peer, buffer.data, bytes(buffer), signature, &call};
  }
  Step receive(int peer, Buffer buffer) const {
    return {Step::Kind::receive, Lane::collective, peer, buffer.data,
            bytes(buffer),       signature,        &call};
  }

  /// Receives a partial, and reduces it into `buffer`.
  Step receive(int peer, Buffer buffer, Intake::Mode mode) const {
    Step step = receive(peer, buffer);
    if (has_values()) step.intake = {mode, &reduction};
    return step;
  }

  /// At most `count` elements from `first` on; none if that is past the end.
  Buffer slice(Buffer buffer, std::int64_t first, std::int64_t count) const {
    RANKSIM_ASSERT(first >= 0 && count >= 0);
    if (first >= buffer.count) return {};
    return {offset_by(buffer.data, first * element_bytes), std::min(count, buffer.count - first)};
  }

  void copy(Buffer target, Buffer source) const {
    RANKSIM_ASSERT(target.count == source.count);
    if (target.data == nullptr || target.data == source.data || source.count == 0) return;
    std::memmove(target.data, source.data, static_cast<std::size_t>(bytes(source)));
  }

  Scratch scratch(std::int64_t count) const {
    return Scratch(has_values() ? count * element_bytes : 0);
  }

  /// The elements that a chain or tree passes on at a time, so that its hops overlap.
  std::int64_t pipeline_chunk(Buffer buffer) const {
    constexpr std::int64_t chunk_bytes = std::int64_t{512} << 10U;
    constexpr std::int64_t meta_chunks_max = 32;
    const std::int64_t chunk = chunk_bytes / element_bytes;
    return std::min(buffer.count,
                    call.meta ? std::max(chunk, (buffer.count / meta_chunks_max) + 1) : chunk);
  }

  const GroupLayout& group;
  const Call& call;
  Reduction reduction;
  std::int64_t element_bytes;
  std::uint64_t signature;
  std::span<const Buffer> inputs;
  std::span<const Buffer> outputs;
  /// For an algorithm that reduces: the strand of the plan that the buffers hold.
  const Strand* strand = nullptr;
  /// Its buffers have sizes but no memory, and it makes the transfers that it would with values.
  bool is_outline = false;
};

// Each algorithm ends with all of its transfers finished. Those that reduce or move data skip
// empty transfers, so that, as in NCCL, a call without elements waits for nobody.

using CollectiveAlgorithm = Steps (*)(const Collective&);

/// Carries out a reduction's plan, strand by strand.
Steps reduce_by_plan(const Collective& call);

// For one strand. Those that need no memory of their own may leave sends unfinished.
Steps ring_all_reduce(const Collective& call);
Steps ring_reduce_scatter(const Collective& call);
Steps ring_reduce(const Collective& call);
Steps pat_reduce_scatter(const Collective& call);
Steps switch_reduce_scatter(const Collective& call);
/// The two halves of an all_reduce by NVLS or NVLSTree.
Steps switch_up(const Collective& call);
Steps switch_down(const Collective& call);
/// The two halves of an all_reduce by a tree. Up leaves the result at the root.
Steps tree_up(const Collective& call, TreeLinks tree, Buffer tensor);
Steps tree_down(const Collective& call, TreeLinks tree, Buffer tensor);

// For the calls that add nothing.
Steps ring_all_gather(const Collective& call);
Steps ring_broadcast(const Collective& call);
Steps tree_barrier(const Collective& call);
/// As in NCCL, these are sends and receives between each pair. Null for other kinds of call.
CollectiveAlgorithm direct_algorithm(CallKind kind);

/// Packs the parts of each block together, runs `algorithm`, and unpacks the results. With a
/// `nudge_seed`, it nudges the packed inputs.
Steps coalesced(const Collective& call, CollectiveAlgorithm algorithm,
                std::optional<std::uint64_t> nudge_seed);

/// Gathers colors and keys up a binomial tree, sorts them at rank 0, and scatters the new groups
/// back down: O(ranks log ranks) bytes in all, where an all_gather would take O(ranks²).
Steps tree_split(const Collective& call, int ranks_per_host, SharedMembers* shared,
                 std::optional<GroupLayout>& result);
/// The transfers of that, but for the few bytes that depend on the colors.
Steps split_outline(const Collective& call);

}  // namespace ranksim::detail
