#pragma once

#include <ranksim/rank.hpp>

#include "core/model/call.hpp"

namespace ranksim::cli {

/// One row of `ranksim bench`. `send` stands for nccl-tests' sendrecv, along the ring.
struct BenchTrial {
  /// The elements that one rank has for one peer, or for all in a call that has no blocks.
  std::int64_t count(int ranks) const;
  /// The size as nccl-tests counts it: that of the larger buffer.
  std::int64_t bytes(int ranks) const;
  /// The bytes that cross one rank's link, for each of `bytes`.
  double bus_factor(int ranks) const;

  detail::CallKind kind;
  std::int64_t bytes_asked;
  DType dtype;
  ReduceOp op;
  int root;
};

struct BenchMethod {
  int iterations;
  int warm_ups;
  /// Waits for each call, and not only for the last.
  bool blocks;
  bool checks;
  bool is_meta;
};

struct BenchResult {
  double microseconds;
  double wrong;
};

/// Called by every rank, each of which gets its own time.
BenchResult measure(const BenchTrial& trial, const BenchMethod& method, Rank& self);

}  // namespace ranksim::cli
