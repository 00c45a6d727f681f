#include "real/sockets/socket_address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>

#include <array>
#include <cstring>
#include <memory>
#include <ranksim/errors.hpp>

#include "core/support/text.hpp"

namespace ranksim::real {

std::vector<SocketAddress> SocketAddress::resolve(const Address& address) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first);
  if (error != 0) {
    throw NetworkError(
        fmt::format("there is no host {}: {}", detail::quote(address.host), gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
  std::vector<SocketAddress> found;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    SocketAddress& copy = found.emplace_back();
    copy.length = each->ai_addrlen;
    std::memcpy(&copy.storage, each->ai_addr, each->ai_addrlen);
  }
  return found;
}

SocketAddress SocketAddress::local_to(int socket) {
  SocketAddress address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.length);
  return address;
}

Address SocketAddress::to_address() const {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(get(), length, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  // That is how a listener for both families sees an IPv4 peer.
  constexpr std::string_view mapped = "::ffff:";
  std::string_view name = host.data();
  if (name.starts_with(mapped) && name.find('.') != std::string_view::npos)
    name.remove_prefix(mapped.size());
  return {std::string(name), detail::parse_whole<int>(port.data()).value_or(0)};
}

bool is_loopback(const std::string& host) {
  in_addr four{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24U == 127;
  return host == "localhost" || host == "::1";
}

}  // namespace ranksim::real
