#include "emulator/network/listener.hpp"

#include <fmt/core.h>

#include <ranksim/errors.hpp>

#include "core/support/assert.hpp"

namespace ranksim::emulator {

using detail::PortUsed;

TcpListener::TcpListener(Network& network, Node& node, int port, int backlog)
    : network_(&network),
      node_(&node),
      port_(claim(port)),
      backlog_(std::min(backlog, network.cluster().backlog)),
      notify_task_(network.scheduler(), {}, &node.hold) {
  RANKSIM_ASSERT(port_ > 0 && !network.host(node.host).is_in_use(port_));
  network.host(node.host).bind(port_, *this);
  report(PortUsed::What::listening, port_, node.rank);
}

TcpListener::~TcpListener() {
  RANKSIM_ASSERT(network_->host(node_->host).listener_at(port_) == this);
  network_->host(node_->host).unbind(port_);
  report(PortUsed::What::closed, port_, node_->rank);
  for (const auto& socket : queue_) socket->reset_on_close();
}

int TcpListener::claim(int port) const {
  const Host& host = network_->host(node_->host);
  const std::string name = network_->host_name(node_->host);
  if (port == 0) {
    if (const auto free = host.pick_listening_port(node_->ports, network_->style().reuses_ports))
      return *free;
    throw NetworkError(fmt::format("listening on {}: no port is free", name));
  }
  if (!host.is_in_use(port)) return port;

  const TcpListener* const holder = host.listener_at(port);
  report(PortUsed::What::in_use, port, holder == nullptr ? detail::no_rank : holder->node_->rank);
  throw NetworkError(fmt::format(
      "listening on {}:{}: address in use, by {}", name, port,
      holder == nullptr ? "an outgoing connection" : fmt::format("rank {}", holder->node_->rank)));
}

void TcpListener::report(PortUsed::What what, int port, int owner) const {
  network_->emit(node_->rank, PortUsed{what, node_->host, port, owner});
}

std::unique_ptr<detail::RawSocket> TcpListener::accept() {
  if (queue_.empty()) return nullptr;
  auto socket = std::move(queue_.front());
  queue_.pop_front();
  return socket;
}

void TcpListener::enqueue(std::unique_ptr<detail::RawSocket> socket) {
  RANKSIM_ASSERT(socket != nullptr && !is_full());
  queue_.push_back(std::move(socket));
  if (notify_task_.has_action()) notify_task_.run_now();
}

}  // namespace ranksim::emulator
