#pragma once

#include <memory>

#include "core/algorithms/schedule.hpp"
#include "core/platform/communicator.hpp"
#include "core/platform/platform.hpp"

namespace ranksim::detail {

class Connector;
class RankContext;

/// What carries some of a group's calls past its sockets. Ranks are the group's.
class Bypass : public Courier {
 public:
  /// The connection that those calls would have made with the peer by now. Null if there is none.
  virtual std::unique_ptr<RawSocket> standing_connection(int peer) = 0;

  /// The group is failing on this rank. Its calls' memory is still there.
  virtual void note_hang_up() = 0;
};

/// Drives one group's operations over sockets, one at a time, from its platform's callbacks. It
/// never blocks, so the rank's groups progress side by side and while its program computes.
class SocketCommunicator : public Communicator {
 public:
  /// `bypass` may be null, and is not passed on to the children.
  static std::unique_ptr<SocketCommunicator> make(Platform& platform, const Job& job,
                                                  const GroupLayout& layout,
                                                  std::shared_ptr<Connector> connector,
                                                  Bypass* bypass);

  /// Whether a collective has made a link with that member.
  virtual bool is_linked_to(int peer) const = 0;

  /// Takes this rank's end of a standing connection, which the peer has begun to use.
  virtual void adopt(int peer, std::unique_ptr<RawSocket> socket) = 0;
};

/// The `Job::join_world` of the backends whose collectives run over sockets. It publishes the
/// rank's address in the store, and connects to no peer yet.
std::unique_ptr<Communicator> join_world_over_sockets(RankContext& context,
                                                      const GroupLayout& world);

}  // namespace ranksim::detail
