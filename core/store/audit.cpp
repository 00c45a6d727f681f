#include "core/store/audit.hpp"

#include "core/support/hash.hpp"

namespace ranksim::detail::store {
namespace {

using Use = StoreServed::Use;

}  // namespace

Audit::Audit(const Address& server, const Database& database, Emit emit)
    : server_(hash_text(server.to_string())), database_(&database), emit_(std::move(emit)) {}

Audit::~Audit() { emit_(no_rank, StoreClosed{server_}); }

void Audit::report(int rank, Use use, const std::string& key, std::int64_t number) {
  if (rank == no_rank || !key.starts_with(client_prefix)) return;
  emit_(rank, StoreServed{use, server_, key, database_->find(key), number});
}

void Audit::on_executed(ClientId client, int rank, const Request& request) {
  const std::vector<std::string>& strings = request.strings;
  switch (request.query) {
    case Query::set:
    case Query::append: report(rank, Use::set, strings[0]); break;
    case Query::compare_set: {
      const std::string* const value = database_->find(strings[0]);
      report(rank, value != nullptr && *value == strings[2] ? Use::set : Use::read, strings[0]);
      break;
    }
    case Query::add:
      report(rank, request.number == 0 ? Use::read : Use::add, strings[0], request.number);
      break;
    case Query::barrier: report(rank, Use::barrier, strings[0], request.number); break;
    case Query::delete_key: report(rank, Use::remove, strings[0]); break;
    case Query::check:
      for (const std::string& key : strings) report(rank, Use::read, key);
      break;
    // A client waits for the keys that it is about to get, so a GET tells nothing new.
    case Query::wait:
      if (!strings.empty() && strings[0].starts_with(client_prefix)) awaited_[client] = strings;
      break;
    case Query::cancel_wait: on_gone(client); break;
    default: break;
  }
}

void Audit::on_released(ClientId client, int rank) {
  if (const auto keys = awaited_.extract(client)) {
    for (const std::string& key : keys.mapped()) report(rank, Use::read, key);
  }
}

}  // namespace ranksim::detail::store
