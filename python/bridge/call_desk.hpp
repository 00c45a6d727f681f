#pragma once

#include "python/bridge/group_desk.hpp"
#include "python/bridge/mirror.hpp"

namespace ranksim::python {

/// Issues a rank's calls, waits for them, and hands back their results.
class CallDesk {
 public:
  CallDesk(detail::RankContext& context, const GroupDesk& groups)
      : context_(&context), groups_(&groups) {}

  /// False if the request is for another desk.
  bool serve(const Request& request, Message& reply);

 private:
  struct Flight {
    Work work{};
    std::vector<Mirror::Loan> loans{};
  };

  std::int64_t issue(const Request& request);
  void wait(const Request& request, Message& reply);
  void forget(std::int64_t number);

  detail::RankContext* context_;
  const GroupDesk* groups_;
  Mirror mirror_;
  std::map<std::int64_t, Flight> flights_;
  std::int64_t issued_ = 0;
};

}  // namespace ranksim::python
