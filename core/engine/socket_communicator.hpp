#pragma once

#include <memory>

#include "core/platform/communicator.hpp"

namespace ranksim::detail {

class RankContext;

/// The `Job::join_world` of the backends whose collectives run over sockets. It publishes the
/// rank's address in the store, and connects to no peer yet.
std::unique_ptr<Communicator> join_world_over_sockets(RankContext& context,
                                                      const GroupLayout& world);

}  // namespace ranksim::detail
