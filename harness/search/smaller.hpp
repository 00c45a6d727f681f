#pragma once

#include "harness/search/case.hpp"

// Smaller forms of a case's faults and ranks. Each list has the boldest first.
namespace ranksim::harness {

/// Each is plainer than `fault` in one way, so that no chain of them is endless.
std::vector<Fault> simpler_faults(const Fault& fault, const Options& options);

/// The sizes of world to try below that one, ascending.
std::vector<int> fewer_than(int ranks);

/// Ways to fit the case into that many ranks, keeping those that matter to it.
std::vector<RankMap> rank_maps(const Case& larger, const Finding& finding, int ranks);

/// Nothing, if a fault would lose its rank.
std::optional<std::vector<Fault>> renumbered(const std::vector<Fault>& faults, const RankMap& map,
                                             int ranks_per_host);

/// The case's faults, as if all the calls that `edited` lacks had come before theirs.
std::vector<Fault> with_calls_shifted(const Case& larger, const Draft& edited);

}  // namespace ranksim::harness
