#include <ranksim/errors.hpp>
#include <ranksim/net.hpp>

#include "core/net/blocking.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim {
namespace detail {

struct SocketState final : RankResource {
  static constexpr std::string_view noun = "Socket";
  explicit SocketState(RankContext& owner)
      : RankResource(owner), timeout(owner.options().timeout) {}

  std::unique_ptr<RawSocket> raw;  // Null once closed.
  Duration timeout;
};

struct ListenerState final : RankResource {
  static constexpr std::string_view noun = "Listener";
  using RankResource::RankResource;

  std::unique_ptr<RawListener> raw;  // Null once closed.
};

namespace {

template <class State>
State& open(const Ref<State>& handle, std::string_view name, Site site) {
  State& state = usable(handle, name, site);
  if (!state.raw) reject(site, "{}: expected an open {}, but it was closed", name, State::noun);
  return state;
}

WaitBegan socket_wait(std::string_view what, Duration deadline, Site site, int peer = no_rank) {
  return {.reason = WaitBegan::Reason::socket,
          .site = site,
          .deadline = deadline,
          .what = what,
          .peer = peer};
}

template <class Attempt>
IoResult transfer(const SocketState& socket, std::string_view purpose, Site site, Attempt attempt) {
  socket.context->pace(site);
  IoResult result = attempt();
  if (result.status == IoStatus::ok) return result;
  // A connection that has ended makes a failed wait too, so that the harness learns whose it was.

  const Duration deadline = socket.context->deadline_in(socket.timeout);
  WaitScope wait(*socket.context,
                 socket_wait(fmt::format("{} {}", purpose, socket.raw->peer_address().to_string()),
                             deadline, site, socket.raw->peer_rank()));
  result = retry_until(*socket.context, deadline, attempt);
  if (result.status != IoStatus::ok) wait.mark_failed();
  return result;
}

}  // namespace
}  // namespace detail

using namespace detail;

std::string Address::to_string() const {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return (is_ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

Address Address::parse(std::string_view text, Site site) {
  const std::size_t colon = text.rfind(':');
  const int port =
      colon == std::string_view::npos ? -1 : parse_whole<int>(text.substr(colon + 1)).value_or(-1);
  if (colon == 0 || port < 0 || port > port_max) {
    reject(site, "Address::parse: expected HOST:PORT, got {}", quote(text));
  }
  std::string_view host = text.substr(0, colon);
  if (host.size() > 2 && host.front() == '[' && host.back() == ']')
    host = host.substr(1, host.size() - 2);
  return {.host = std::string(host), .port = port};
}

IoResult Socket::read_some(std::span<std::byte> bytes, Site site) {
  const SocketState& socket = open(state_, "read", site);
  if (bytes.empty()) return {};
  return transfer(socket, "to read from", site,
                  [&] { return socket.raw->read(bytes.data(), bytes.size()); });
}

IoResult Socket::write_some(std::span<const std::byte> bytes, bool more, Site site) {
  const SocketState& socket = open(state_, "write", site);
  if (bytes.empty()) return {};
  return transfer(socket, "to write to", site,
                  [&] { return socket.raw->write(bytes.data(), bytes.size(), more); });
}

std::size_t Socket::read(std::span<std::byte> bytes, Site site) {
  const IoResult result = read_some(bytes, site);
  if (result.status == IoStatus::ok || result.status == IoStatus::closed) return result.bytes;
  throw_io_error(result.status, reading_from, peer_name(), "", site);
}

std::size_t Socket::write(std::span<const std::byte> bytes, bool more, Site site) {
  const IoResult result = write_some(bytes, more, site);
  if (result.status == IoStatus::ok) return result.bytes;
  throw_io_error(result.status, writing_to, peer_name(), "", site);
}

void Socket::set_timeout(Duration timeout, Site site) {
  open(state_, "set_timeout", site).timeout =
      RankContext::timeout_of("set_timeout", {timeout, site}, timeout);
}

void Socket::shutdown_write(Site site) {
  open(state_, "shutdown_write", site).raw->shutdown_write();
}

void Socket::close(Site site) { usable(state_, "close", site).raw = nullptr; }

void Socket::reset(Site site) {
  open(state_, "reset", site).raw->reset_on_close();
  close(site);
}

Address Socket::local_address(Site site) const {
  return open(state_, "local_address", site).raw->local_address();
}

Address Socket::peer_address(Site site) const {
  return open(state_, "peer_address", site).raw->peer_address();
}

std::string Socket::peer_name() const { return peer_address({}).to_string(); }

Address Listener::address(Site site) const { return open(state_, "address", site).raw->address(); }

Socket Listener::accept(CallOptions options) const {
  const ListenerState& listener = open(state_, "accept", options.site);
  RankContext& context = *listener.context;
  const Duration timeout = RankContext::timeout_of("accept", options, context.options().timeout);
  const Duration deadline = context.deadline_in(timeout);
  auto socket = make_resource<SocketState>(context);

  const WaitScope wait(
      context, socket_wait("for a connection on " + address().to_string(), deadline, options.site));
  const bool accepted = context.park_until(deadline, [&] {
    socket->raw = listener.raw->accept();
    return socket->raw != nullptr;
  });
  if (!accepted) {
    throw TimeoutError(fmt::format("accepting on {}: timed out after {}", address().to_string(),
                                   format_duration(timeout)),
                       options.site);
  }
  socket->raw->watch(context.waker());
  return Access::wrap<Socket>(std::move(socket));
}

void Listener::close(Site site) const { usable(state_, "close", site).raw = nullptr; }

std::string Net::host() const { return context_->platform().host_name(); }

Listener Net::listen(int port, int backlog, Site site) const {
  RankContext& context = RankContext::require("listen", site);
  context.pace(site);
  auto listener = make_resource<ListenerState>(context);
  listener->raw = open_listener(context, port, backlog, site);
  listener->raw->watch(context.waker());
  return Access::wrap<Listener>(std::move(listener));
}

Socket Net::connect(const Address& address, CallOptions options) const {
  RankContext& context = RankContext::require("connect", options.site);
  context.pace(options.site);
  const Duration timeout = RankContext::timeout_of("connect", options, context.options().timeout);
  const Duration deadline = context.deadline_in(timeout);
  auto socket = make_resource<SocketState>(context);

  const WaitScope wait(context,
                       socket_wait("to connect to " + address.to_string(), deadline, options.site));
  const ConnectState state = connect_until(context, socket->raw, address, deadline, options.site);
  if (state == ConnectState::connected) return Access::wrap<Socket>(std::move(socket));
  Failure{
      .kind = state == ConnectState::refused ? ErrorKind::network : ErrorKind::timeout,
      .message = fmt::format("connecting to {}: {}", address.to_string(), describe_failed(state)),
      .site = options.site}
      .raise();
}

}  // namespace ranksim
