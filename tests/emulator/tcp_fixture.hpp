#pragma once

#include "tests/support/expectations.hpp"

namespace ranksim::tests {

inline constexpr int test_port = 7000;

/// Each rank on a host of its own, with a link that makes round numbers: a byte takes 1 ns.
inline Options plain_network(int ranks = 2) {
  return {.ranks = ranks,
          .cluster = {
              .ranks_per_host = 1, .inter_host = {.latency = 1ms, .bandwidth = 1e9}, .jitter = 0}};
}

/// Brings every rank to the same moment.
inline void align_clocks(Rank& self) {
  self.world().barrier();
  self.compute(std::chrono::ceil<std::chrono::seconds>(self.now() + 100ms) - self.now());
}

/// The two ends of a connection, on `server` and `client`. Every rank calls it.
inline Socket connect_ranks(Rank& self, int server = 0, int client = 1) {
  const std::string key = std::to_string(server) + "<-" + std::to_string(client);
  Socket socket;
  if (self.rank() == server) {
    const Listener listener = self.net().listen();
    self.store().set(key, listener.address().to_string());
    socket = listener.accept();
  } else if (self.rank() == client) {
    socket = self.net().connect(Address::parse(self.store().get(key)));
  }
  align_clocks(self);
  return socket;
}

inline void send_zeros(Socket& socket, std::size_t count) {
  send_bytes(socket, std::vector<std::byte>(count));
}

inline void receive_all(Socket& socket, std::size_t count) {
  std::vector<std::byte> bytes(count);
  recv_bytes(socket, bytes);
}

/// In milliseconds.
inline double time_of(const std::function<void()>& action) {
  const Duration start = this_rank().now();
  action();
  return std::chrono::duration<double, std::milli>(this_rank().now() - start).count();
}

}  // namespace ranksim::tests
