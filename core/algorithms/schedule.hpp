#pragma once

#include <ranksim/options.hpp>

#include "core/algorithms/steps.hpp"
#include "core/platform/communicator.hpp"

namespace ranksim::detail {

struct Job;

/// What `Algorithm::automatic` means for an all_reduce. It depends on nothing else, since it
/// decides the result's bits.
Algorithm choose_algorithm(std::int64_t bytes, int ranks);

/// Ring or tree, for this all_reduce.
Algorithm choose_algorithm(const Call& call, int ranks, Algorithm preference);

/// All steps of an operation on one rank: as in NCCL, its collectives in order, and then its
/// sends and receives side by side.
Steps schedule(Operation& operation, const GroupLayout& group, const Job& job);

}  // namespace ranksim::detail
