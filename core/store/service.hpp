#pragma once

#include <memory>

#include "core/net/buffered_socket.hpp"
#include "core/store/audit.hpp"
#include "core/store/database.hpp"
#include "core/support/pooled_containers.hpp"

namespace ranksim::detail::store {

/// The store's server. It runs in its platform's callbacks, never blocks, and serves its clients in
/// short turns, so that none can stall another.
class Service {
 public:
  explicit Service(
      std::unique_ptr<RawListener> listener, Audit::Emit emit = [](int, const Event::Detail&) {});

  Address address() const { return listener_->address(); }
  const Database& database() const { return database_; }
  /// Called whenever requests may have been served.
  void watch(Callback on_activity) { on_activity_ = on_activity; }

 private:
  struct Client {
    Client(Service& owner, ClientId client_id, std::unique_ptr<RawSocket> raw)
        : service(&owner), id(client_id), socket(std::move(raw)) {}
    void on_change() { service->serve(*this); }

    Service* service;
    ClientId id;
    BufferedSocket socket;
    RequestParser parser;
    bool validated = false;
    /// The rest of a MULTI_GET, within the parser. A small one can ask for a terabyte.
    std::span<const std::string> keys_to_get;
    /// Replies to WAIT and BARRIER, which must not land in the middle of that one's.
    std::size_t releases_owed = 0;
  };

  void accept_clients();
  void serve(Client& client);
  /// False if the connection is over.
  bool serve_requests(Client& client);
  bool execute(Client& client, const Request& request);
  void get_some(Client& client);
  void tell_the_released();
  void hang_up(Client& client);

  std::unique_ptr<RawListener> listener_;
  Database database_;
  Audit audit_;
  pooled::Map<ClientId, Client> clients_;
  pooled::Set<ClientId> strangers_;  // Those that have not validated, oldest first.
  ClientId clients_accepted_ = 0;
  Callback on_activity_;
};

}  // namespace ranksim::detail::store
