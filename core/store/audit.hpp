#pragma once

#include <functional>
#include <ranksim/net.hpp>

#include "core/model/event.hpp"
#include "core/store/database.hpp"

namespace ranksim::detail::store {

/// Turns what a server does with the program's keys into events. Only the server knows the order
/// in which the queries of different ranks took effect.
class Audit {
 public:
  using Emit = std::function<void(int rank, const Event::Detail& detail)>;

  Audit(const Address& server, const Database& database, Emit emit);
  Audit(const Audit&) = delete;
  Audit& operator=(const Audit&) = delete;
  ~Audit();

  void on_executed(ClientId client, int rank, const Request& request);
  /// The client's WAIT or BARRIER has ended.
  void on_released(ClientId client, int rank);
  void on_gone(ClientId client) { awaited_.erase(client); }

 private:
  void report(int rank, StoreServed::Use use, const std::string& key, std::int64_t number = 0);

  std::uint64_t server_;
  const Database* database_;
  Emit emit_;
  std::map<ClientId, std::vector<std::string>> awaited_;
};

}  // namespace ranksim::detail::store
