#include "emulator/network/host.hpp"

#include <algorithm>
#include <climits>

#include "core/support/assert.hpp"

namespace ranksim::emulator {
namespace {

// Linux's default ip_local_port_range.
constexpr int ephemeral_first = 32768;
constexpr int ephemeral_count = 60999 - ephemeral_first + 1;

/// Listeners try a few low ports first. That makes a race for a freed port, which takes thousands
/// of launches to lose on a real host, a matter of a few seeds.
constexpr int favoured_count = 32;
constexpr int favoured_tries = 4;

int ephemeral_port(int index) { return ephemeral_first + (index % ephemeral_count); }

}  // namespace

Duration Wire::carry(Duration now, Duration packet_time, bool is_bulk) {
  using detail::after;
  RANKSIM_ASSERT(packet_time >= Duration::zero());
  free_time_ = after(std::max(now, free_time_), packet_time);
  if (is_bulk) return bulk_end_ = free_time_;
  const Duration start = std::max(now, ordinary_end_);
  const Duration yielded = start < bulk_end_ ? packet_time : Duration::zero();
  return ordinary_end_ = after(after(start, packet_time), yielded);
}

TcpListener* Host::listener_at(int port) const {
  const auto found = listeners_.find(port);
  return found == listeners_.end() ? nullptr : found->second;
}

bool Host::is_in_use(int port) const {
  const auto outgoing = outgoing_.lower_bound({port, {INT_MIN, 0}});
  return listeners_.contains(port) || (outgoing != outgoing_.end() && outgoing->first == port);
}

std::optional<int> Host::pick_listening_port(Random& random, bool takes_lowest) const {
  for (int tries = 0; !takes_lowest && tries < favoured_tries; ++tries) {
    const int port = ephemeral_port(static_cast<int>(random.below(favoured_count)));
    if (!is_in_use(port)) return port;
  }
  const auto start = takes_lowest ? 0 : static_cast<int>(random.below(ephemeral_count));
  for (int index = start; index < start + ephemeral_count; ++index) {
    if (!is_in_use(ephemeral_port(index))) return ephemeral_port(index);
  }
  return std::nullopt;
}

std::optional<int> Host::open_connection(Endpoint remote) {
  for (int tries = 0; tries < ephemeral_count; ++tries) {
    connections_opened_ = (connections_opened_ + 1) % ephemeral_count;
    const int port = ephemeral_port(favoured_count + connections_opened_);
    if (!listeners_.contains(port) && outgoing_.emplace(port, remote).second) return port;
  }
  return std::nullopt;
}

}  // namespace ranksim::emulator
