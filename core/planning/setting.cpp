#include "core/planning/setting.hpp"

namespace ranksim::detail {

GroupSetting::GroupSetting(const Members& members, const Cluster& cluster,
                           std::shared_ptr<const PlanRules> plan_rules)
    : rules(std::move(plan_rules)),
      hosts(hosts_of(members.expand(), cluster.ranks_per_host)),
      places(static_cast<std::size_t>(members.size())),
      fabric(cluster, hosts),
      wiring(rules->algorithm == Algorithm::automatic ? wire(fabric, hosts, rules->variant)
                                                      : wire_plainly(hosts, fabric.ranks)),
      costs(costs_on(fabric)) {
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    int place = 0;
    for (const int rank : hosts[host]) places[static_cast<std::size_t>(rank)] = {host, place++};
  }
  Costs::for_each([&](CallKind kind, Scheme scheme, Protocol protocol) {
    Cost& cost = costs.of(kind, scheme, protocol);
    if (protocol == Protocol::ll128 &&
        rules->named_protocols.at(place_of(kind))[place_of(protocol)])
      cost.is_usual = cost.bandwidth > 0;
  });
  log = rules->logged_for(fabric.ranks, fabric.hosts);
  if (log != nullptr) follow_log();
  for (const int channels :
       {std::min(wiring.channels(), rules->max_channels),
        std::max(std::min(wiring.channels(), rules->max_channels), rules->min_channels)}) {
    wiring.rings.resize(channels);
    wiring.trees.resize(channels);
  }
}

bool GroupSetting::is_wired_as_logged(Scheme scheme) const {
  if (log == nullptr) return false;
  if (scheme == Scheme::ring) return !log->rings.distinct.empty();
  return scheme != Scheme::tree || !log->trees.distinct.empty();
}

void GroupSetting::follow_log() {
  if (!log->rings.distinct.empty()) wiring.rings = log->rings;
  if (!log->trees.distinct.empty()) wiring.trees = log->trees;
  wiring.rings.resize(log->channels);
  wiring.trees.resize(log->channels);
  if (log->nvls_channels > 0) nvls_channels = log->nvls_channels.value_or(0);
  Costs::for_each([&](CallKind kind, Scheme scheme, Protocol protocol) {
    Cost& cost = costs.of(kind, scheme, protocol);
    if (cost.bandwidth == 0) return;
    if (is_in_switch(scheme) && log->nvls_channels) cost.is_usual = log->nvls_channels > 0;
    if (!log->costs) return;
    const Cost& logged = log->costs->of(kind, scheme, protocol);
    if (logged.bandwidth > 0) cost = logged;
    cost.is_usual = logged.bandwidth > 0;
  });
}

}  // namespace ranksim::detail
