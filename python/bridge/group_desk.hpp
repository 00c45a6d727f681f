#pragma once

#include <map>

#include "core/context/rank_context.hpp"
#include "python/bridge/request.hpp"

namespace ranksim::python {

/// Makes and ends a rank's groups, which its process knows by number. The job's world is 0.
class GroupDesk {
 public:
  explicit GroupDesk(detail::RankContext& context) { add(0, context.world()); }

  /// False if the request is for another desk.
  bool serve(const Request& request, Message& reply);
  const ProcessGroup& group_in(const Request& request) const {
    return groups_.at(request.number("group"));
  }

 private:
  void add(std::int64_t number, ProcessGroup group);
  Json keep(ProcessGroup group, const Request& request);

  std::map<std::int64_t, ProcessGroup> groups_;
  std::int64_t groups_made_ = 0;
};

}  // namespace ranksim::python
