#pragma once

#include <memory>

#include "core/platform/platform.hpp"
#include "emulator/network/flow.hpp"

namespace ranksim::emulator {

/// An emulated TCP connection: a flow each way, and the state of the two ends, with Linux's rules
/// for opening, closing and resetting. It lives until the sockets of both ends are gone.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  /// Begins a connect, and returns the client's socket. Throws NetworkError if no port is free.
  static std::unique_ptr<detail::RawSocket> dial(Network& network, Node& client, Endpoint server);

  /// One that is made without a packet. Each of its two ends must be opened once.
  static std::shared_ptr<Connection> standing(Network& network, Node& client, Node& server,
                                              int server_port);
  std::unique_ptr<detail::RawSocket> open(const Node& node);
  /// The other end has just been closed, and this one is to know that already.
  void hasten_close(const Node& node);

  Connection(Network& network, Node& client, int client_port, Endpoint server);
  ~Connection();

  /// Whether a listener has taken it, and neither end has closed or been reset since.
  bool is_open() const;
  /// Of an open connection.
  std::array<int, 2> ranks() const { return {client_.node->rank, server_.node->rank}; }
  Endpoint server() const { return server_.endpoint; }
  /// Resets both ends at once, as a middlebox does, and loses all that has not arrived.
  void reset();

 private:
  class Socket;

  struct End final : Flow::Receiver {
    End(Connection& owner, Endpoint at);
    void on_arrival(Segment::Kind kind) override { connection->on_arrival(*this, kind); }
    Duration next_passage() const override;
    int rank() const;
    void belong_to(Node& owner);
    End& peer() const {
      return this == &connection->client_ ? connection->server_ : connection->client_;
    }
    Flow& outgoing() const { return peer().incoming; }
    /// Calls the watcher at `time`, or sooner.
    void notify_at(Duration time);
    void send_reset();

    Connection* connection;
    Endpoint endpoint;
    Node* node = nullptr;
    Flow incoming;
    Task notify_task;
    bool is_closed = false;
    bool sent_fin = false;
    bool sent_reset = false;
    bool got_fin = false;
    bool got_reset = false;
    bool awaits_room = false;
  };

  void on_arrival(End& end, Segment::Kind kind);
  End& end_at(const Node& node) { return client_.node == &node ? client_ : server_; }
  void join_ends(Node& server);
  void on_syn();
  void retry_syn();
  void end_connect(detail::ConnectState state);

  Network* network_;
  End client_;
  End server_;
  detail::ConnectState state_ = detail::ConnectState::connecting;
  int syn_retries_ = 0;
  Task retry_task_;
  detail::pooled::List<Connection*>::iterator position_;
};

}  // namespace ranksim::emulator
