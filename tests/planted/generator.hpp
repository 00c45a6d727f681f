#pragma once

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
    shift,
    send
  };

  bool is_collective() const { return kind != Kind::shift && kind != Kind::send; }
  bool has_tensors() const { return kind != Kind::barrier; }

  Kind kind;
  std::size_t group;
  /// World ranks: the group's, or the two ends of a send.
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
  };

  Kind kind = Kind::none;
  int rank = 0;
  std::size_t op = 0;
};

void perform(Rank& self, const Script& script, const Slip& slip);

}  // namespace ranksim::tests
