#pragma once

#include <ranksim/call_options.hpp>
#include <ranksim/detail/handle.hpp>
#include <ranksim/framing.hpp>
#include <string>

namespace ranksim {

namespace detail {
class RankContext;
struct SocketState;
struct ListenerState;
}  // namespace detail

struct Address {
  std::string host{};
  int port = 0;

  /// "host:port" or "[::1]:port", which `parse` reads back.
  std::string to_string() const;
  static Address parse(std::string_view text, Site site = Site::here());

  friend bool operator==(const Address&, const Address&) = default;
};

/// A handle to one end of a blocking TCP connection, which closes with its last handle.
/// <ranksim/framing.hpp> sends whole values over it.
class Socket final : public ByteStream {
 public:
  Socket() = default;

  /// Waits for data and returns how much came, which may be less than asked for; 0 means that the
  /// peer has closed its side. Throws NetworkError or TimeoutError.
  std::size_t read(std::span<std::byte> bytes, Site site = Site::here());
  /// Waits for room and returns how much was taken, which may be less than offered.
  std::size_t write(std::span<const std::byte> bytes, bool more = false, Site site = Site::here());

  /// For each read and write. It starts as the run's timeout.
  void set_timeout(Duration timeout, Site site = Site::here());

  /// Half-close: the peer reads what was sent and then the end, and may go on sending.
  void shutdown_write(Site site = Site::here());
  /// Closes for every handle. As on Linux, unread data turns the close into a reset.
  void close(Site site = Site::here());
  /// Drops unsent data, and makes the peer's reads and writes fail.
  void reset(Site site = Site::here());

  Address local_address(Site site = Site::here()) const;
  Address peer_address(Site site = Site::here()) const;

  IoResult read_some(std::span<std::byte> bytes, Site site) override;
  IoResult write_some(std::span<const std::byte> bytes, bool more, Site site) override;
  std::string peer_name() const override;

 private:
  friend struct detail::Access;
  detail::Ref<detail::SocketState> state_;
};

/// A handle to a listening port, which closes with its last handle.
class Listener {
 public:
  Listener() = default;

  Address address(Site site = Site::here()) const;
  Socket accept(CallOptions options = {}) const;
  /// Frees the port, and resets the connections that were never accepted.
  void close(Site site = Site::here()) const;

 private:
  friend struct detail::Access;
  detail::Ref<detail::ListenerState> state_;
};

/// A rank's view of the network.
class Net {
 public:
  static constexpr int default_backlog = 128;

  /// The name by which other hosts reach this one. "localhost" also works, from this one.
  std::string host() const;

  /// Port 0 picks a free one. `backlog` connections can wait to be accepted, up to the cluster's
  /// cap. A port in use is a NetworkError.
  Listener listen(int port = 0, int backlog = default_backlog, Site site = Site::here()) const;

  /// Tries once. A refusal is a NetworkError.
  Socket connect(const Address& address, CallOptions options = {}) const;

 private:
  friend class detail::RankContext;
  explicit Net(detail::RankContext& context) : context_(&context) {}

  detail::RankContext* context_;
};

}  // namespace ranksim
