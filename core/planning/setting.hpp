#pragma once

#include <memory>

#include "core/planning/fabric.hpp"
#include "core/planning/rules.hpp"

namespace ranksim::detail {

/// What NCCL works out once for a communicator, and plans each of its calls from.
struct GroupSetting {
  GroupSetting(const Members& members, const Cluster& cluster,
               std::shared_ptr<const PlanRules> plan_rules);

  bool is_wired_as_logged(Scheme scheme) const;

  std::shared_ptr<const PlanRules> rules;
  Hosts hosts;
  /// By group rank: its host, and its place there.
  std::vector<std::pair<int, int>> places;
  Fabric fabric;
  Wiring wiring;
  int nvls_channels = 16;
  Costs costs;
  /// Null without one. It belongs to the rules.
  const LoggedWiring* log = nullptr;

 private:
  void follow_log();
};

}  // namespace ranksim::detail
