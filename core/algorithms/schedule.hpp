#pragma once

#include "core/algorithms/steps.hpp"
#include "core/platform/communicator.hpp"

namespace ranksim::detail {

struct Job;

struct Collective;

/// Moves the values of a group's calls between ranks that share a process. The calls then send only
/// sizes, which take the same time and meet the same troubles.
class Courier {
 public:
  virtual ~Courier() = default;

  /// Whether it takes the call, as it then does on all members. It may use the buffers until the
  /// call ends.
  virtual bool takes(const Collective& call, const Operation& operation) = 0;
};

/// All steps of an operation on one rank: as in NCCL, its collectives in order, and then its
/// sends and receives side by side. `courier` may be null.
Steps schedule(Operation& operation, const GroupLayout& group, const Job& job, Courier* courier);

/// The transfers of a collective that is not coalesced, without its values. It changes nothing.
Steps outline(const Call& call, const GroupLayout& group, const Job& job);

}  // namespace ranksim::detail
