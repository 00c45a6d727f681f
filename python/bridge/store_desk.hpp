#pragma once

#include <map>

#include "core/rank/rank_context.hpp"
#include "python/bridge/request.hpp"

namespace ranksim::python {

/// Makes a rank's queries to stores, which its process knows by number. The job's own is 0.
class StoreDesk {
 public:
  explicit StoreDesk(detail::RankContext& context) : context_(&context) {}

  /// False if the request is for another desk.
  bool serve(const Request& request, Message& reply);
  void close(std::int64_t number) { connections_.erase(number); }

 private:
  struct Connection {
    std::optional<StoreServer> server{};
    Store client{};
  };

  void open(const Request& request, Message& reply);

  detail::RankContext* context_;
  std::map<std::int64_t, Connection> connections_;
  std::int64_t opened_ = 0;
};

}  // namespace ranksim::python
