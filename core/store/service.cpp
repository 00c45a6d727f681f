#include "core/store/service.hpp"

namespace ranksim::detail::store {
namespace {

/// A client that does not read its replies is not served beyond this.
constexpr std::size_t unsent_bytes_max = std::size_t{1} << 20U;

/// How much is done before the others get a turn. A request counts as some bytes on top of its own.
constexpr int connections_per_turn = 64;
constexpr std::size_t bytes_per_turn = std::size_t{256} << 10U;
constexpr std::size_t request_overhead = 256;

}  // namespace

Service::Service(std::unique_ptr<RawListener> listener, Audit::Emit emit)
    : listener_(std::move(listener)), audit_(address(), database_, std::move(emit)) {
  listener_->watch(Callback::to<&Service::accept_clients>(this));
}

void Service::accept_clients() {
  for (int tries = 0; tries != connections_per_turn || !listener_->yield(); ++tries) {
    if (auto socket = listener_->accept()) {
      const ClientId id = clients_accepted_++;
      Client& client =
          clients_.try_emplace(clients_.end(), id, *this, id, std::move(socket))->second;
      strangers_.insert(strangers_.end(), id);
      client.socket.raw().watch(Callback::to<&Client::on_change>(&client));
      serve(client);
    } else if (!listener_->lacks_a_descriptor()) {
      return;
    } else if (strangers_.empty()) {
      listener_->turn_away();
    } else {
      // A real client validates as soon as it has connected, and dials again if that fails.
      hang_up(clients_.at(*strangers_.begin()));
    }
  }
}

void Service::serve(Client& client) {
  if (!serve_requests(client)) hang_up(client);
  if (on_activity_) on_activity_();
}

void Service::hang_up(Client& client) {
  const ClientId id = client.id;
  client.socket.flush();
  database_.cancel_waits(id);
  audit_.on_gone(id);
  strangers_.erase(id);
  clients_.erase(id);
}

bool Service::serve_requests(Client& client) {
  BufferedSocket& socket = client.socket;
  for (std::size_t spent = 0;;) {
    if (socket.unsent() > unsent_bytes_max) {
      spent += socket.unsent();
      const IoStatus status = socket.flush();
      if (status != IoStatus::ok) return status == IoStatus::would_block;
    }
    if (spent > bytes_per_turn && socket.raw().yield()) {
      socket.flush();
      return true;
    }
    if (!client.keys_to_get.empty()) {
      get_some(client);
      continue;
    }
    std::string_view wire = socket.input();
    const RequestParser::Outcome outcome = client.parser.parse(wire);
    const std::size_t parsed = socket.input().size() - wire.size();
    socket.consume(parsed);
    spent += parsed + request_overhead;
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
    strangers_.erase(client.id);
    return client.validated;
  }
  if (request.query == Query::multi_get) {
    client.keys_to_get = request.strings;
    get_some(client);
    return true;
  }
  const bool stays = database_.execute(client.id, request, client.socket.output());
  if (stays) audit_.on_executed(client.id, client.socket.raw().peer_rank(), request);
  tell_the_released();
  return stays;
}

void Service::get_some(Client& client) {
  std::string& output = client.socket.output();
  client.keys_to_get = database_.get_some(client.keys_to_get, output);
  if (client.keys_to_get.empty()) output.append(std::exchange(client.releases_owed, 0), keys_ready);
}

void Service::tell_the_released() {
  const std::vector<ClientId> released = database_.take_released();
  for (auto id = released.begin(); id != released.end(); ++id) {
    Client& client = clients_.at(*id);
    audit_.on_released(*id, client.socket.raw().peer_rank());
    if (!client.keys_to_get.empty()) {
      ++client.releases_owed;
      continue;
    }
    put(client.socket.output(), keys_ready);
    if (id + 1 == released.end() || id[1] != *id) client.socket.flush();
  }
}

}  // namespace ranksim::detail::store
