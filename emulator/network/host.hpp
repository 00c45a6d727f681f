#pragma once

#include <boost/container/flat_map.hpp>
#include <boost/container/flat_set.hpp>
#include <compare>
#include <optional>
#include <ranksim/random.hpp>

#include "core/support/deadline.hpp"
#include "core/support/pool.hpp"

namespace ranksim::emulator {

class TcpListener;

/// One direction of a link. The packets of all flows on it take turns.
class Wire {
 public:
  /// Queues a packet, and returns when its last bit will have passed. A *bulk* packet stands for
  /// many, so an ordinary one does not wait for its end, but alternates with it.
  Duration carry(Duration now, Duration packet_time, bool is_bulk);

 private:
  Duration free_time_{};
  Duration bulk_end_{};
  Duration ordinary_end_{};
};

/// A full-duplex link to a switch.
struct Uplink {
  Wire outbound;
  Wire inbound;
};

struct Endpoint {
  friend auto operator<=>(const Endpoint&, const Endpoint&) = default;

  int host = 0;
  int port = 0;
};

/// A machine: its port table, and its link to the other machines.
class Host {
 public:
  TcpListener* listener_at(int port) const;
  /// Whether a listener or an outgoing connection holds the port.
  bool is_in_use(int port) const;
  /// A free port for a listener. Like Linux, it may hand out one that was freed a moment ago.
  std::optional<int> pick_listening_port(Random& random, bool takes_lowest) const;
  void bind(int port, TcpListener& listener) { listeners_.emplace(port, &listener); }
  void unbind(int port) { listeners_.erase(port); }

  /// A local port for a connection to `remote`. Connections are keyed by both ends, so those to
  /// different places may share one.
  std::optional<int> open_connection(Endpoint remote);
  void close_connection(int port, Endpoint remote) { outgoing_.erase({port, remote}); }

  Uplink uplink;

 private:
  using Outgoing = std::pair<int, Endpoint>;

  boost::container::flat_map<int, TcpListener*, std::less<>,
                             detail::pooled::Vector<std::pair<int, TcpListener*>>>
      listeners_;
  boost::container::flat_set<Outgoing, std::less<Outgoing>, detail::pooled::Vector<Outgoing>>
      outgoing_;
  int connections_opened_ = 0;
};

}  // namespace ranksim::emulator
