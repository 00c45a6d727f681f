#pragma once

#include "harness/sandbox/sandbox.hpp"
#include "harness/search/sharding.hpp"

namespace ranksim::harness {

/// The runs of a search, and their seeds.
///
/// The runs come in *lanes* of a fixed length. Each lane has a guide of its own, which learns at
/// fixed points from all of the lane's runs so far. So a run's seed depends neither on the number
/// of jobs or shards, nor on how many runs come after it. Shards take the lanes by turns.
struct Sweep {
  /// In a child. `watcher` may be null.
  using Perform = std::function<Outcome(std::uint64_t run, std::uint64_t seed,
                                        emulator::Pulse* pulse, Watcher* watcher)>;
  using Take = std::function<bool(std::uint64_t run, std::uint64_t seed, const Return& result)>;

  std::uint64_t lane_length() const { return is_guided ? 64 : 4; }
  /// How many of the runs are the shard's.
  std::uint64_t share() const;
  /// Makes the shard's runs, and hands them to `take` in their order until it answers false.
  void run(const Perform& perform, const Take& take, const ChildLimits& limits) const;

  std::uint64_t first_seed = 0;
  std::uint64_t runs = 0;
  bool is_guided = false;
  Shard shard{};
};

}  // namespace ranksim::harness
