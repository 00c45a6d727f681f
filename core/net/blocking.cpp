#include "core/net/blocking.hpp"

#include <ranksim/errors.hpp>

#include "core/model/failure.hpp"
#include "core/support/reject.hpp"

namespace ranksim::detail {

ConnectState connect_until(RankContext& context, std::unique_ptr<RawSocket>& socket,
                           const Address& address, Duration deadline, Site site) {
  if (address.port < 1 || address.port > port_max) {
    reject(site, "connect: expected a port from 1 to {}, got {}", port_max, address.port);
  }
  socket.reset();
  try {
    socket = context.platform().connect(address);
  } catch (const NetworkError& error) {
    throw NetworkError(error.what(), site);
  }
  socket->watch(context.waker());
  context.park_until(deadline, [&] { return socket->connect_state() != ConnectState::connecting; });
  return socket->connect_state();
}

std::string_view describe_failed(ConnectState state) {
  return state == ConnectState::refused ? "refused" : "timed out";
}

std::unique_ptr<RawListener> open_listener(RankContext& context, int port, int backlog, Site site) {
  if (port < 0 || port > port_max) {
    reject(site, "listen: expected a port from 0 to {}, got {}", port_max, port);
  }
  if (backlog < 1) reject(site, "listen: expected a backlog of 1 or more, got {}", backlog);
  try {
    return context.platform().listen(port, backlog);
  } catch (const NetworkError& error) {
    throw CannotListen(error.what(), site);
  }
}

}  // namespace ranksim::detail
