#pragma once

#include <algorithm>
#include <ranksim/ranksim.hpp>

namespace ranksim::tests {

/// One call of a generated program, as all of its ranks make it.
struct Op {
  enum class Kind {
    all_reduce,
    broadcast,
    all_gather,
    reduce_scatter,
    all_to_all,
    barrier,
    reduce,
    gather,
    scatter,
    /// Two all_reduces in a batch.
    pair,
    shift,
    send,
    /// One rank sets a key, and another waits for it.
    key,
  };

  bool is_collective() const { return kind < Kind::shift; }
  bool is_call() const { return kind != Kind::key; }
  bool has(int rank) const { return std::ranges::count(ranks, rank) > 0; }
  /// Of an op between two ranks.
  int giver() const { return ranks[root % 2 == 0 ? 0 : 1]; }

  Kind kind;
  std::size_t group;
  /// World ranks: the group's, or the two ends of a send or a key.
  std::vector<int> ranks;
  std::int64_t count;
  int root;
  /// It is waited for after this many more of the rank's ops.
  int overlap;
};

/// A valid program: every rank makes its share of the ops, in one order.
struct Script {
  static Script generate(Random& random);

  /// The rank's calls up to and including this op, counting those that make the groups.
  std::int64_t call_of(int rank, std::size_t op) const;

  int ranks;
  std::vector<std::vector<int>> groups;
  std::vector<Op> ops;
  /// For which each rank computes after its last call.
  Duration epilogue{};
  /// An op without overlap is made by the blocking form of its call, if it can take a shortcut.
  bool blocks = false;
};

/// What one rank does wrong at one op.
struct Slip {
  enum class Kind {
    none,
    count,
    dtype,
    reduce_op,
    root,
    bad_root,
    label,
    nan,
    race,
    no_wait,
    skip,
    swap,
    leave,
    raise,
    dawdle,
    /// It issues the op after the two that follow.
    put_off,
    unbatch,
    chain_in_batch,
    read_in_batch,
    /// It passes the op by, and all ranks end their calls by `synchronize`.
    skip_unheard,
    exit,
    abort,
  };

  Kind kind = Kind::none;
  int rank = 0;
  std::size_t op = 0;
};

void perform(Rank& self, const Script& script, const Slip& slip);

}  // namespace ranksim::tests
