#include "emulator/network/connection.hpp"

#include <ranksim/errors.hpp>

#include "core/support/assert.hpp"
#include "emulator/network/listener.hpp"

namespace ranksim::emulator {
namespace {

using detail::ConnectState;
using detail::PortUsed;
using Kind = Segment::Kind;

/// Linux's tcp_syn_retries. The wait doubles from 1 s, so a connect gives up after 127 s.
constexpr int syn_retries_max = 6;

}  // namespace

class Connection::Socket final : public detail::RawSocket, public detail::Pooled {
 public:
  explicit Socket(End& end) : connection_(end.connection->shared_from_this()), end_(&end) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  ~Socket() override {
    RANKSIM_ASSERT(!end_->is_closed);
    watch({});
    end_->is_closed = true;
    if (resets_on_close_ || end_->node->is_dying || end_->incoming.has_unread()) {
      end_->incoming.discard_unread();
      end_->send_reset();
    } else {
      shutdown_write();
    }
  }

  ConnectState connect_state() const override {
    return end_ == &connection_->server_ ? ConnectState::connected : connection_->state_;
  }

  IoResult read(std::byte* data, std::size_t size) override {
    if (is_stopped()) return {IoStatus::would_block};
    // As on Linux, what arrived before a reset can still be read.
    if (!end_->incoming.has_unread()) {
      if (end_->got_fin) return {IoStatus::closed};
      return {end_->got_reset ? IoStatus::reset : IoStatus::would_block};
    }
    const std::size_t bytes = end_->incoming.read(data, maybe_cut_short(size));
    RANKSIM_ASSERT(bytes <= size);
    if (End& writer = end_->peer(); std::exchange(writer.awaits_room, false)) {
      // The news that the window has opened takes a trip of its own.
      const Network& network = *connection_->network_;
      writer.notify_at(
          detail::after(network.now(), network.draw_latency(*end_->node, writer.endpoint.host)));
    }
    return {IoStatus::ok, bytes};
  }

  IoResult write(const std::byte* data, std::size_t size, bool more) override {
    return send(data, size, more, data == nullptr);
  }

  IoResult write_filler(std::size_t size) override { return send(nullptr, size, false, false); }

  void shutdown_write() override {
    if (!end_->got_reset && !std::exchange(end_->sent_fin, true))
      end_->outgoing().signal(Kind::fin);
  }

  void reset_on_close() override { resets_on_close_ = true; }

  Address local_address() const override { return connection_->network_->address(end_->endpoint); }
  Address peer_address() const override {
    return connection_->network_->address(end_->peer().endpoint);
  }

  int peer_rank() const override {
    const Node* const node = end_->peer().node;
    return node == nullptr ? detail::no_rank : node->rank;
  }

  void watch(Callback on_change) override {
    end_->notify_task.set_action(on_change);
    end_->incoming.set_reader(on_change.object());
    if (!on_change) end_->notify_task.cancel();
  }

 private:
  IoResult send(const std::byte* data, std::size_t size, bool more, bool is_bulk) {
    if (is_stopped()) return {IoStatus::would_block};
    if (end_->got_reset) return {IoStatus::reset};
    if (end_->sent_fin) return {IoStatus::closed};
    if (connect_state() != ConnectState::connected) return {IoStatus::would_block};

    const std::size_t offered = is_bulk ? size : maybe_cut_short(size);
    const std::size_t bytes = end_->outgoing().write(data, offered, more, is_bulk);
    RANKSIM_ASSERT(bytes <= offered && offered <= size);
    end_->awaits_room = bytes == 0;
    return {bytes == 0 ? IoStatus::would_block : IoStatus::ok, bytes};
  }

  std::size_t maybe_cut_short(std::size_t size) const {
    Random& random = end_->node->transfers;
    if (size < 2 || random.below(connection_->network_->style().short_transfer_odds) != 0)
      return size;
    return 1 + random.below(size - 1);
  }

  /// A fault may stop a process in the middle of a callback. The rest of that then moves no byte,
  /// and is called again if the process goes on.
  bool is_stopped() {
    if (!end_->node->hold.is_held()) return false;
    end_->notify_at(Duration::zero());
    return true;
  }

  std::shared_ptr<Connection> connection_;
  End* end_;
  bool resets_on_close_ = false;
};

Connection::End::End(Connection& owner, Endpoint at)
    : connection(&owner),
      endpoint(at),
      incoming(*owner.network_, *this),
      notify_task(owner.network_->scheduler(), {}) {}

void Connection::End::belong_to(Node& owner) {
  RANKSIM_ASSERT(node == nullptr);
  RANKSIM_ASSERT(owner.host == endpoint.host);
  node = &owner;
  notify_task.set_hold(owner.hold);
}

int Connection::End::rank() const {
  return node != nullptr ? node->rank : connection->network_->rank_behind(endpoint);
}

Duration Connection::End::next_passage() const {
  Network& network = *connection->network_;
  return network.conditions().next_passage(peer().rank(), rank(), network.now());
}

void Connection::End::notify_at(Duration time) {
  const bool is_due = time <= connection->network_->now();
  if (notify_task.has_action() && (is_due || !notify_task.is_scheduled())) notify_task.run_at(time);
}

void Connection::End::send_reset() {
  if (got_reset || std::exchange(sent_reset, true)) return;
  outgoing().discard_unsent();
  outgoing().signal(Kind::reset);
}

std::unique_ptr<detail::RawSocket> Connection::dial(Network& network, Node& client,
                                                    Endpoint server) {
  const std::optional<int> port = network.host(client.host).open_connection(server);
  if (!port) {
    throw NetworkError("connecting to " + network.address(server).to_string() + ": " +
                       network.host_name(client.host) + " has no free port left for it");
  }
  const auto connection = std::allocate_shared<Connection>(detail::PoolAllocator<Connection>(),
                                                           network, client, *port, server);
  connection->server_.incoming.signal(Kind::syn);
  return std::make_unique<Socket>(connection->client_);
}

std::shared_ptr<Connection> Connection::standing(Network& network, Node& client, Node& server,
                                                 int server_port) {
  const Endpoint target{server.host, server_port};
  const int port = network.host(client.host).open_connection(target).value_or(0);
  auto connection = std::allocate_shared<Connection>(detail::PoolAllocator<Connection>(), network,
                                                     client, port, target);
  connection->join_ends(server);
  connection->state_ = ConnectState::connected;
  return connection;
}

std::unique_ptr<detail::RawSocket> Connection::open(const Node& node) {
  return std::make_unique<Socket>(end_at(node));
}

void Connection::hasten_close(const Node& node) {
  End& end = end_at(node);
  RANKSIM_ASSERT(end.peer().is_closed);
  end.incoming.discard_in_flight();
  (end.peer().sent_reset ? end.got_reset : end.got_fin) = true;
}

void Connection::join_ends(Node& server) {
  server_.belong_to(server);
  server_.incoming.route(*client_.node, server.host, &server);
  client_.incoming.route(server, client_.endpoint.host, client_.node);
}

Connection::Connection(Network& network, Node& client, int client_port, Endpoint server)
    : network_(&network),
      client_(*this, {client.host, client_port}),
      server_(*this, server),
      retry_task_(network.scheduler(), Callback::to<&Connection::retry_syn>(this)),
      position_(network.connections().insert(network.connections().end(), this)) {
  client_.belong_to(client);
  server_.incoming.route(client, server.host, nullptr);
}

Connection::~Connection() {
  network_->connections().erase(position_);
  network_->host(client_.endpoint.host).close_connection(client_.endpoint.port, server_.endpoint);
}

bool Connection::is_open() const {
  return server_.node != nullptr && !client_.is_closed && !server_.is_closed &&
         !client_.got_reset && !server_.got_reset;
}

void Connection::reset() {
  state_ = ConnectState::connected;
  for (End* const end : {&client_, &server_}) {
    end->incoming.discard_unsent();
    end->incoming.discard_in_flight();
    end->got_reset = true;
    end->notify_at(network_->now());
  }
}

void Connection::on_arrival(End& end, Kind kind) {
  RANKSIM_ASSERT(&end == &client_ || &end == &server_);
  RANKSIM_ASSERT(kind != Kind::syn || &end == &server_);
  RANKSIM_ASSERT((kind != Kind::syn_ack && kind != Kind::refusal) || &end == &client_);
  switch (kind) {
    case Kind::syn: on_syn(); return;
    case Kind::syn_ack: end_connect(ConnectState::connected); return;
    case Kind::refusal: end_connect(ConnectState::refused); return;
    case Kind::fin: end.got_fin = true; break;
    case Kind::reset:
      end.got_reset = true;
      end.outgoing().discard_unsent();
      break;
    case Kind::data:
    case Kind::blank:
      if (end.is_closed) {
        end.incoming.discard_unread();
        end.send_reset();
      }
      break;
  }
  end.notify_at(network_->now());
}

void Connection::on_syn() {
  RANKSIM_ASSERT(client_.node != nullptr && server_.node == nullptr);
  const Endpoint target = server_.endpoint;
  TcpListener* const listener = network_->conditions().is_closed(target, network_->now())
                                    ? nullptr
                                    : network_->host(target.host).listener_at(target.port);
  const auto report = [&](PortUsed::What what) {
    PortUsed use{what, target.host, target.port, detail::no_rank};
    if (listener != nullptr) {
      use.owner = listener->node().rank;
      use.backlog = listener->backlog();
    }
    network_->emit(client_.node->rank, use);
  };
  const auto answer = [&](Kind kind) { client_.incoming.answer(kind, server_.incoming); };

  // The client's node stands in for a server that is not there: a signal needs only a latency.
  client_.incoming.route(*client_.node, target.host, nullptr);
  if (listener == nullptr) {
    report(PortUsed::What::refused);
    answer(Kind::refusal);
  } else if (listener->is_full()) {
    report(PortUsed::What::overflowed);
    const BacklogOverflow policy = network_->cluster().overflow;
    if (policy == BacklogOverflow::drop) {
      retry_task_.run_at(detail::after(network_->now(), std::chrono::seconds(1 << syn_retries_)));
    } else if (policy == BacklogOverflow::refuse) {
      answer(Kind::refusal);
    } else {
      answer(Kind::syn_ack);
      server_.incoming.route(*client_.node, target.host, &listener->node());
      server_.is_closed = true;
      server_.send_reset();
    }
  } else {
    report(PortUsed::What::connected);
    join_ends(listener->node());
    answer(Kind::syn_ack);
    listener->enqueue(std::make_unique<Socket>(server_));
    if (network_->on_connection) network_->on_connection(*this);
  }
}

void Connection::retry_syn() {
  RANKSIM_ASSERT(syn_retries_ <= syn_retries_max);
  if (syn_retries_++ == syn_retries_max) {
    end_connect(ConnectState::timed_out);
  } else {
    server_.incoming.signal(Kind::syn);
  }
}

void Connection::end_connect(ConnectState state) {
  RANKSIM_ASSERT(state != ConnectState::connecting);
  state_ = state;
  client_.notify_at(network_->now());
}

}  // namespace ranksim::emulator
