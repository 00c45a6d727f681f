#include "core/store/service.hpp"

namespace ranksim::detail::store {
namespace {

/// A client that does not read its replies is not served beyond this.
constexpr std::size_t unsent_bytes_max = std::size_t{1} << 20U;

}  // namespace

Service::Service(std::unique_ptr<RawListener> listener, Audit::Emit emit)
    : listener_(std::move(listener)), audit_(address(), database_, std::move(emit)) {
  listener_->watch(Callback::to<&Service::accept_clients>(this));
}

void Service::accept_clients() {
  while (auto socket = listener_->accept()) {
    const ClientId id = clients_accepted_++;
    Client& client = clients_.try_emplace(clients_.end(), id, *this, id, std::move(socket))->second;
    client.socket.raw().watch(Callback::to<&Client::on_change>(&client));
    serve(client);
  }
}

void Service::serve(Client& client) {
  if (!serve_requests(client)) {
    const ClientId id = client.id;
    client.socket.flush();
    database_.cancel_waits(id);
    audit_.on_gone(id);
    clients_.erase(id);
  }
  if (on_activity_) on_activity_();
}

bool Service::serve_requests(Client& client) {
  BufferedSocket& socket = client.socket;
  while (true) {
    if (socket.unsent() > unsent_bytes_max) {
      const IoStatus status = socket.flush();
      if (status != IoStatus::ok) return status == IoStatus::would_block;
    }
    std::string_view wire = socket.input();
    const RequestParser::Outcome outcome = client.parser.parse(wire);
    socket.consume(socket.input().size() - wire.size());
    if (outcome == RequestParser::Outcome::malformed) return false;
    if (outcome == RequestParser::Outcome::request) {
      if (!execute(client, client.parser.request())) return false;
    } else if (const IoStatus status = socket.receive(); status != IoStatus::ok) {
      // A failed write is noticed by a later read.
      socket.flush();
      return status == IoStatus::would_block;
    }
  }
}

bool Service::execute(Client& client, const Request& request) {
  if (!client.validated) {
    client.validated = request.query == Query::validate && request.number == magic;
    return client.validated;
  }
  const bool stays = database_.execute(client.id, request, client.socket.output());
  if (stays) audit_.on_executed(client.id, client.socket.raw().peer_rank(), request);
  for (const ClientId id : database_.take_released()) {
    BufferedSocket& socket = clients_.at(id).socket;
    audit_.on_released(id, socket.raw().peer_rank());
    put(socket.output(), keys_ready);
    socket.flush();
  }
  return stays;
}

}  // namespace ranksim::detail::store
