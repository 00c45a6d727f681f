#pragma once

#include <memory>

#include "core/platform/platform.hpp"
#include "core/support/pooled_containers.hpp"
#include "emulator/network/network.hpp"

namespace ranksim::emulator {

/// A listening port, and its queue of connections that have not been accepted.
class TcpListener final : public detail::RawListener, public detail::Pooled {
 public:
  /// Port 0 picks a free one. Throws NetworkError if the port is in use.
  TcpListener(Network& network, Node& node, int port, int backlog);
  ~TcpListener() override;

  std::unique_ptr<detail::RawSocket> accept() override;
  Address address() const override { return network_->address({node_->host, port_}); }
  void watch(Callback on_connection) override { notify_task_.set_action(on_connection); }

  Node& node() const { return *node_; }
  int port() const { return port_; }
  int backlog() const { return backlog_; }
  bool is_full() const { return std::ssize(queue_) >= backlog_; }
  void enqueue(std::unique_ptr<detail::RawSocket> socket);

 private:
  int claim(int port) const;
  void report(detail::PortUsed::What what, int port, int owner) const;

  Network* network_;
  Node* node_;
  int port_;
  int backlog_;
  detail::pooled::List<std::unique_ptr<detail::RawSocket>> queue_;
  Task notify_task_;
};

}  // namespace ranksim::emulator
