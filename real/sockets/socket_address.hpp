#pragma once

#include <sys/socket.h>

#include <ranksim/net.hpp>
#include <vector>

namespace ranksim::real {

/// An IPv4 or IPv6 address, as the kernel takes it.
struct SocketAddress {
  /// All that the name stands for. Throws NetworkError if that is none.
  static std::vector<SocketAddress> resolve(const Address& address);
  static SocketAddress local_to(int socket);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  /// With the host as a number.
  Address to_address() const;

  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
};

/// For "localhost", and the numbers of the loopback. It looks no name up.
bool is_loopback(const std::string& host);

}  // namespace ranksim::real
