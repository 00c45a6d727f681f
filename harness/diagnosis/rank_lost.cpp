#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/support/text.hpp"
#include "harness/diagnosis/inquiry.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Obstacle = Standstill::Obstacle;
using State = Standstill::State;

std::string effect_on(const Obstacle& obstacle) {
  if (obstacle.is_call())
    return fmt::format(", so {} cannot finish",
                       obstacle.name.substr(std::string_view("in ").size()));
  return fmt::format(", while {}", obstacle.describe(obstacle.waiters));
}

/// A rank that has thawed may wake only to find that its call has timed out.
Explanation explain_by_healed_loss(const Inquiry& inquiry) {
  for (const Obstacle* const obstacle : inquiry.obstacles) {
    if (obstacle->is_call() && !obstacle->is_complete()) continue;
    if (!inquiry.origin.is_vain_wait()) continue;
    // A wait for a key has many other ways to time out, so it must do so just after the rank wakes.
    const Duration since =
        obstacle->is_call() ? obstacle->since : inquiry.origin.time - std::chrono::seconds(1);
    for (const FiredFault& fired : inquiry.ledger.faults().all()) {
      const bool stops =
          fired.kind() == Fault::Kind::hang || fired.kind() == Fault::Kind::host_down;
      if (!stops || fired.end > inquiry.origin.time || fired.end < since) continue;
      if (fired.hits_among(obstacle->parties) == 0) continue;
      return Finding{
          .kind = "rank_lost",
          .message = fmt::format("{} stood still for {}, too long for those that wait {}",
                                 format_ranks(fired.ranks),
                                 format_duration(fired.end - fired.began), obstacle->name),
          .culprits = fired.ranks,
          .faults = {fired.fault}};
    }
  }
  return std::nullopt;
}

}  // namespace

Finding rank_lost(const std::vector<int>& ranks, std::string_view effect,
                  const Standstill& standstill, const Ledger& ledger) {
  std::set<std::size_t> faults;
  for (const int rank : ranks) faults.insert(standstill.lost_to.at(rank));
  Finding finding{.kind = "rank_lost"};
  for (const auto& [rank, fault] : standstill.lost_to) {
    if (faults.contains(fault)) finding.culprits.push_back(rank);
  }
  for (const std::size_t fault : faults) {
    const FiredFault& fired = ledger.faults()[fault];
    if (fired.accident.empty()) finding.faults.push_back(fired.fault);
  }

  const FiredFault& first = ledger.faults()[*faults.begin()];
  const std::string subject = format_ranks(finding.culprits);
  const std::string what =
      faults.size() > 1                    ? subject + " were lost, the first"
      : first.kind() == Fault::Kind::crash ? subject + " crashed"
      : first.kind() == Fault::Kind::hang
          ? subject + " hung"
          : fmt::format("host{} went down with {}", first.fault.terms().host, subject);
  finding.message = fmt::format("{} at {}{}", what, format_duration(first.began), effect);
  if (ledger.options().timeout == no_timeout)
    finding.help = "give calls a timeout, catch CommError and call regroup(); or allow restarts";
  return finding;
}

Explanation explain_by_lost_party(const Inquiry& inquiry) {
  const Standstill& standstill = inquiry.standstill;
  std::vector<int> lost;
  std::string effect;
  for (const Obstacle* const obstacle : inquiry.obstacles) {
    const std::vector<int> parties = standstill.select(obstacle->parties, State::lost);
    if (!parties.empty() && lost.empty()) effect = effect_on(*obstacle);
    lost.insert(lost.end(), parties.begin(), parties.end());
  }
  // A port that refuses, or rank 0's store, may have gone with a rank.
  const Origin& origin = inquiry.origin;
  int server = origin.peer;
  if (const auto& trouble = origin.port_trouble;
      trouble && trouble->what == PortUsed::What::refused) {
    if (const PortRecord* const port = inquiry.ledger.ports().find(trouble->host, trouble->port))
      server = port->owner;
  }
  if (lost.empty() && standstill.lost_to.contains(server)) {
    lost = {server};
    effect = fmt::format(", so rank {} cannot reach it", origin.rank);
  }
  if (lost.empty()) return explain_by_healed_loss(inquiry);
  Finding finding = rank_lost(lost, effect, standstill, inquiry.ledger);
  if (origin.source == Origin::Source::store && origin.peer != no_rank)
    finding.help = "keep the store outside the ranks, as `store: external` does";
  return finding;
}

std::vector<int> lost_in_world_of(int rank, const Standstill& standstill, const Ledger& ledger) {
  const GroupId world = standstill.worlds[static_cast<std::size_t>(rank)];
  if (world == world_id || !ledger.knows(world)) return standstill.all_in(State::lost);
  return standstill.select(ledger.members(world).expand(), State::lost);
}

Explanation explain_by_anyone_lost(const Inquiry& inquiry) {
  const Standstill& standstill = inquiry.standstill;
  const Obstacle& wait = **std::ranges::find_if(inquiry.obstacles, &Obstacle::is_open_ended);
  const std::vector<int> lost = lost_in_world_of(wait.waiters.front(), standstill, inquiry.ledger);
  if (lost.empty()) return std::nullopt;
  return rank_lost(lost, effect_on(wait), standstill, inquiry.ledger);
}

}  // namespace ranksim::harness
