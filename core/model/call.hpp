#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <ranksim/detail/calls.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/numerics/buffer.hpp"
#include "core/support/pool.hpp"

namespace ranksim::detail {

struct PlanSummary;

constexpr std::string_view name_of(CallKind kind) { return type_of(kind).name; }
constexpr bool is_point_to_point(CallKind kind) { return type_of(kind).is_point_to_point(); }
/// Null if no call that moves data or waits has that name.
const CallType* find_call_type(std::string_view name);

/// One call on a group, with its arguments checked.
///
/// A side with a *block* for each rank lists the blocks by group rank. A coalesced call has
/// `parts` buffers in a row for each block, one from each tensor. A call that works in place
/// lists its buffers as outputs only. Its out-of-place form has an input too, but only on a rank
/// that both reads and writes: on the others the two forms are the same.
struct Call {
  static constexpr int no_peer = -1;

  const CallType& type() const { return type_of(kind); }
  /// The elements in block `block` of `side`, over all parts.
  std::int64_t block_count(std::span<const Buffer> side, int block) const;
  int blocks(std::span<const Buffer> side) const { return static_cast<int>(side.size()) / parts; }

  /// On this rank, its outputs stand for its inputs too.
  bool is_in_place() const { return inputs.empty() && type().is_in_place(); }
  bool is_out_of_place() const { return !inputs.empty() && type().is_in_place(); }
  bool has_data() const { return !meta && (!read.empty() || !written.empty()); }
  bool is_split() const { return kind == CallKind::split || kind == CallKind::new_group; }

  /// The side that has a block for each rank, or else the one tensor.
  std::span<const Buffer> widest_side() const { return is_wide(type().input) ? inputs : outputs; }

  /// The buffers that hold this rank's data before the call.
  std::span<const Buffer> sources() const {
    if (read.empty()) return {};
    return inputs.empty() ? outputs : inputs;
  }
  /// The buffers that the call fills in on this rank.
  std::span<const Buffer> results() const {
    if (written.empty()) return {};
    return outputs;
  }

  /// Makes it a new call, but leaves the room in its lists, which must be empty, and its plan.
  void renew(CallKind new_kind, Site new_site) {
    kind = new_kind;
    site = new_site;
    made_by = {};
    block_terms.clear();
    ordinal = serial = batch = sequence = turn = 0;
    fused = parts = 1;
    dtype = DType::uint8;
    meta = is_blocking = is_on_stream = has_stand_ins = has_bad_overlap = false;
    op = {};
    whole_factor = 1;
    peer = no_peer;
    color.reset();
    key = 0;
  }

  CallKind kind = CallKind::barrier;
  Site site{};
  /// The training block that makes it for the program, if any: a name that is never freed.
  std::string_view made_by{};
  /// What that block needs its ranks to agree on, beyond what the call itself shows.
  std::string block_terms{};
  std::int64_t ordinal = 0;  ///< A CallOrdinal.
  /// Counts all of a rank's calls from 1, in the order in which its program makes them.
  std::int64_t serial = 0;
  /// The serial of the first call of its batch, or else its own.
  std::int64_t batch = 0;
  /// For a collective: how many its batch has on its group.
  int fused = 1;
  /// Counts a group's collectives from 1. Sends and receives have none.
  std::int64_t sequence = 0;
  /// Counts a group's sends to one peer, or its receives from one, from 1. They pair by it.
  std::int64_t turn = 0;
  DType dtype = DType::uint8;
  bool meta = false;
  /// The program waits for it as it issues it, and so cannot touch its tensors meanwhile.
  bool is_blocking = false;
  /// Streams order it, and the program need not wait for it.
  bool is_on_stream = false;
  /// Its buffers point into another process, and only tell which bytes it uses.
  bool has_stand_ins = false;
  /// Its input and output overlap in a way that NCCL does not allow, though it does not check.
  bool has_bad_overlap = false;
  ReduceOp op{};
  /// The factor of a premul_sum of integers, which a double might not hold.
  std::uint64_t whole_factor = 1;
  int peer = no_peer;  ///< The root, or the other end of a send or receive.
  int parts = 1;
  /// Where ranksim's algorithms carry out the call, this is a whole Plan. Null on nccl, and for the
  /// calls that have none.
  std::shared_ptr<const PlanSummary> plan{};
  pooled::Vector<Buffer> inputs{};
  pooled::Vector<Buffer> outputs{};

  // The tensors that this rank's call reads and writes. They keep the buffers alive.
  pooled::Vector<Tensor> read{};
  pooled::Vector<Tensor> written{};

  // For split and new_group.
  std::optional<int> color{};
  int key = 0;
  std::vector<int> members{};
};

}  // namespace ranksim::detail
