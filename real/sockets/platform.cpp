#include "real/sockets/platform.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <ranksim/errors.hpp>
#include <system_error>

#include "real/sockets/socket_address.hpp"

namespace ranksim::real {
namespace {

using detail::ConnectState;

constexpr unsigned socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

posix::Descriptor open_socket(const SocketAddress& address) {
  return posix::Descriptor(socket(address.storage.ss_family, SOCK_STREAM | socket_flags, 0));
}

template <class Value>
void set_option(int socket, int level, int name, Value value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

bool is_ready(int socket, short event) {
  pollfd wish{socket, event, 0};
  return poll(&wish, 1, 0) == 1;
}

class PosixSocket final : public detail::RawSocket {
 public:
  PosixSocket(EventLoop& loop, posix::Descriptor accepted, const SocketAddress& peer)
      : loop_(&loop), state_(ConnectState::connected), peer_(peer) {
    const std::lock_guard lock(loop);
    adopt(std::move(accepted));
  }

  PosixSocket(EventLoop& loop, std::vector<SocketAddress> candidates)
      : loop_(&loop), untried_(std::move(candidates)) {
    const std::lock_guard lock(loop);
    std::ranges::reverse(untried_);
    try_next(ECONNREFUSED);
    if (!watch_) throw NetworkError("connecting: " + std::generic_category().message(errno));
  }

  PosixSocket(const PosixSocket&) = delete;
  PosixSocket& operator=(const PosixSocket&) = delete;
  ~PosixSocket() override {
    const std::lock_guard lock(*loop_);
    next_turn_.reset();
    watch_.reset();
  }

  ConnectState connect_state() const override {
    const std::lock_guard lock(*loop_);
    return state_;
  }

  IoResult read(std::byte* data, std::size_t size) override {
    if (const auto status = status_unless_connected()) return {*status};
    // MSG_TRUNC drops the bytes of a meta tensor, and copies none.
    return transfer([&] { return recv(number(), data, size, data == nullptr ? MSG_TRUNC : 0); });
  }

  IoResult write(const std::byte* data, std::size_t size, bool more) override {
    if (const auto status = status_unless_connected()) return {*status};
    static std::array<std::byte, std::size_t{256} << 10U> zeros{};
    if (data == nullptr) {
      data = zeros.data();
      size = std::min(size, zeros.size());
    }
    return transfer(
        [&] { return send(number(), data, size, MSG_NOSIGNAL | (more ? MSG_MORE : 0)); });
  }

  void shutdown_write() override { shutdown(number(), SHUT_WR); }
  void reset_on_close() override { set_option(number(), SOL_SOCKET, SO_LINGER, linger{1, 0}); }
  Address local_address() const override { return SocketAddress::local_to(number()).to_address(); }
  Address peer_address() const override { return peer_.to_address(); }

  void watch(Callback on_change) override {
    const std::lock_guard lock(*loop_);
    on_change_ = on_change;
  }

  bool yield() override {
    if (!next_turn_) next_turn_ = loop_->make_timer(Callback::to<&PosixSocket::on_event>(this));
    next_turn_->set(loop_->now());
    return true;
  }

 private:
  int number() const { return watch_->descriptor(); }

  /// The kernel reports a reset once, and after that only the end of the stream.
  template <class Attempt>
  IoResult transfer(Attempt attempt) {
    while (true) {
      const ssize_t count = attempt();
      if (count > 0) return {IoStatus::ok, static_cast<std::size_t>(count)};
      if (count < 0 && errno == EAGAIN) return {IoStatus::would_block};
      if (count < 0 && errno == EINTR) continue;
      was_reset_ |= count < 0 && errno != EPIPE;
      return {was_reset_ ? IoStatus::reset : IoStatus::closed};
    }
  }

  std::optional<IoStatus> status_unless_connected() const {
    const ConnectState state = connect_state();
    if (state == ConnectState::connected) return std::nullopt;
    return state == ConnectState::connecting ? IoStatus::would_block : IoStatus::reset;
  }

  void adopt(posix::Descriptor socket) {
    set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    watch_.emplace(*loop_, std::move(socket), Callback::to<&PosixSocket::on_event>(this));
  }

  void try_next(int last_error) {
    while (!untried_.empty()) {
      peer_ = untried_.back();
      untried_.pop_back();
      posix::Descriptor socket = open_socket(peer_);
      if (!socket) continue;
      // After EINTR the connect goes on, as after EINPROGRESS.
      const int error = connect(socket.get(), peer_.get(), peer_.length) == 0 ? 0 : errno;
      adopt(std::move(socket));
      if (error == 0 || error == EINPROGRESS || error == EINTR) return;
      last_error = error;
    }
    state_ = last_error == ETIMEDOUT ? ConnectState::timed_out : ConnectState::refused;
  }

  void settle_connect() {
    if (!is_ready(number(), POLLOUT)) return;
    int error = 0;
    socklen_t length = sizeof error;
    getsockopt(number(), SOL_SOCKET, SO_ERROR, &error, &length);
    // A socket that dials a free ephemeral port may be given that very port, and reach itself.
    if (error == 0 && local_address() == peer_address()) error = ECONNREFUSED;
    // A peer that has accepted and gone is for the first read to find.
    if (error == 0 || error == ECONNRESET || error == EPIPE) {
      was_reset_ = error == ECONNRESET;
      state_ = ConnectState::connected;
    } else {
      try_next(error);
    }
  }

  void on_event() {
    if (state_ == ConnectState::connecting) settle_connect();
    const Callback on_change = on_change_;
    if (state_ != ConnectState::connecting && on_change) on_change();
  }

  EventLoop* loop_;
  ConnectState state_ = ConnectState::connecting;
  bool was_reset_ = false;
  SocketAddress peer_;
  std::vector<SocketAddress> untried_;
  Callback on_change_;
  std::unique_ptr<detail::Timer> next_turn_;
  std::optional<EventLoop::Watch> watch_;
};

class PosixListener final : public detail::RawListener {
 public:
  PosixListener(EventLoop& loop, posix::Descriptor socket, std::string name)
      : loop_(&loop),
        address_{std::move(name), SocketAddress::local_to(socket.get()).to_address().port},
        retry_(loop.make_timer(Callback::to<&PosixListener::on_event>(this))),
        watch_(loop, std::move(socket), Callback::to<&PosixListener::on_event>(this)) {}

  std::unique_ptr<detail::RawSocket> accept() override {
    lacks_a_descriptor_ = false;
    while (true) {
      SocketAddress peer;
      posix::Descriptor socket(accept4(watch_.descriptor(),
                                       reinterpret_cast<sockaddr*>(&peer.storage), &peer.length,
                                       socket_flags));
      if (socket) return std::make_unique<PosixSocket>(*loop_, std::move(socket), peer);
      if (errno == EINTR || errno == ECONNABORTED) continue;
      const int error = errno;
      // The kernel looks for a descriptor before it looks for a connection.
      if (error == EAGAIN || !is_ready(watch_.descriptor(), POLLIN)) return nullptr;
      lacks_a_descriptor_ = error == EMFILE || error == ENFILE;
      // The connection stays queued, and no new edge will come.
      retry_->set(loop_->now() + std::chrono::milliseconds(10));
      return nullptr;
    }
  }

  Address address() const override { return address_; }

  void watch(Callback on_connection) override {
    const std::lock_guard lock(*loop_);
    on_connection_ = on_connection;
  }

  bool yield() override {
    retry_->set(loop_->now());
    return true;
  }

  bool lacks_a_descriptor() const override { return lacks_a_descriptor_; }

  void turn_away() override {
    spare_ = {};
    if (const int socket = accept4(watch_.descriptor(), nullptr, nullptr, socket_flags);
        socket >= 0)
      ::close(socket);
    spare_ = spare_descriptor();
    if (std::exchange(has_turned_one_away_, true)) return;
    fmt::print(stderr,
               "ranksim: the store at {} is out of descriptors, and turns new clients away until "
               "others leave; raise ulimit -n\n",
               address_.to_string());
  }

 private:
  posix::Descriptor spare_descriptor() const {
    return posix::Descriptor(fcntl(watch_.descriptor(), F_DUPFD_CLOEXEC, 0));
  }

  void on_event() const {
    if (on_connection_) on_connection_();
  }

  EventLoop* loop_;
  Address address_;
  Callback on_connection_;
  bool lacks_a_descriptor_ = false;
  bool has_turned_one_away_ = false;
  std::unique_ptr<detail::Timer> retry_;
  EventLoop::Watch watch_;
  /// It takes one to hang up on a connection.
  posix::Descriptor spare_ = spare_descriptor();
};

}  // namespace

std::unique_ptr<detail::RawSocket> PosixPlatform::connect(const Address& address) {
  return std::make_unique<PosixSocket>(*this, SocketAddress::resolve(address));
}

std::unique_ptr<detail::RawListener> PosixPlatform::listen(int port, int backlog) {
  const std::vector<std::string> hosts = reach_.listens_everywhere
                                             ? std::vector<std::string>{"::", "0.0.0.0"}
                                             : std::vector{reach_.host};
  int error = 0;
  for (const std::string& host : hosts) {
    const SocketAddress address = SocketAddress::resolve({host, port}).front();
    posix::Descriptor socket = open_socket(address);
    if (socket) {
      set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
      if (address.storage.ss_family == AF_INET6)
        set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
      if (bind(socket.get(), address.get(), address.length) == 0 &&
          ::listen(socket.get(), backlog) == 0)
        return std::make_unique<PosixListener>(*this, std::move(socket), reach_.host);
    }
    error = errno;
    if (error == EADDRINUSE) break;
  }
  throw NetworkError(fmt::format("listening on {}: {}", Address{reach_.host, port}.to_string(),
                                 std::generic_category().message(error)));
}

}  // namespace ranksim::real
