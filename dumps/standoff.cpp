#include "dumps/standoff.hpp"

#include <algorithm>
#include <functional>

#include "dumps/tiebreak.hpp"
#include "harness/state/rank_sets.hpp"

namespace ranksim::dumps {
namespace {

using Cause = Standoff::Cause;
using harness::sorted_set;
using harness::without;

std::size_t count_among(const std::vector<int>& ranks, const std::vector<int>& sorted) {
  return static_cast<std::size_t>(std::ranges::count_if(
      ranks, [&](int rank) { return std::ranges::binary_search(sorted, rank); }));
}

bool has_no_largest(std::vector<std::size_t> sizes) {
  std::ranges::sort(sizes, std::greater());
  return sizes.size() > 1 && sizes[0] == sizes[1];
}

/// Keeps the calls of the ranks that `origins` hold up. Returns those ranks.
template <class IsNear>
std::vector<int> keep_waiters(const WaitGraph& graph, const std::vector<int>& origins,
                              IsNear is_near, Standoff& standoff) {
  const std::vector<int> involved = graph.with_waiters(origins);
  std::vector<int> awaited;
  for (Blockage blockage : graph.blockages()) {
    const std::vector<int> callers = blockage.callers();
    std::erase_if(blockage.arrivals,
                  [&](Arrival each) { return !std::ranges::binary_search(involved, each.rank); });
    if (blockage.arrivals.empty()) continue;
    for (const auto& ranks : {callers, blockage.awaited()})
      awaited.insert(awaited.end(), ranks.begin(), ranks.end());
    standoff.blockages.push_back(std::move(blockage));
  }
  std::ranges::stable_sort(standoff.blockages, {}, [&](const Blockage& each) {
    return std::pair(!is_near(each), each.absent.size() + each.unseen.size() + each.behind.size());
  });
  standoff.bystanders = without(sorted_set(std::move(awaited)), involved);
  return without(involved, standoff.suspects);
}

std::vector<int> keep_waiters_for_suspects(const WaitGraph& graph, Standoff& standoff) {
  const auto awaits_one = [&](const Blockage& blockage) {
    return count_among(blockage.awaited(), standoff.suspects) > 0;
  };
  return keep_waiters(graph, standoff.suspects, awaits_one, standoff);
}

std::optional<Standoff> by_dispute(const Job& job, const WaitGraph& graph) {
  std::vector<int> disputants;
  for (const Blockage& blockage : graph.blockages()) {
    if (!blockage.is_agreed()) std::ranges::copy(blockage.callers(), back_inserter(disputants));
  }
  if (disputants.empty()) return std::nullopt;
  Standoff standoff{Cause::dispute};
  keep_waiters(graph, disputants, std::not_fn(&Meeting::is_agreed), standoff);
  const auto sides = standoff.blockages.front().sides();
  standoff.is_tie = sides[0].size() == sides[1].size();
  if (standoff.is_tie) standoff.likelier = strays_from_neighbours(job, standoff.blockages.front());
  return standoff;
}

/// Their call is stuck although all who name its group have come, so it has a member who does not.
std::vector<int> waiters_for_the_unnamed(const WaitGraph& graph) {
  std::vector<int> ranks;
  for (const Meeting& meeting : graph.unhindered()) {
    if (meeting.group->is_inferred) std::ranges::copy(meeting.unfinished(), back_inserter(ranks));
  }
  return sorted_set(std::move(ranks));
}

std::optional<Standoff> by_absence(const Job& job, const WaitGraph& graph) {
  Standoff standoff{Cause::absence, {}, graph.awaited(WaitGraph::Standing::idle)};
  const std::vector<int> held = graph.awaited(WaitGraph::Standing::held);
  std::ranges::copy(held, back_inserter(standoff.suspects));
  std::ranges::sort(standoff.suspects);
  const std::vector<int>& suspects = standoff.suspects;
  if (suspects.empty()) return std::nullopt;
  const std::vector<int> known_waiters = keep_waiters_for_suspects(graph, standoff);
  const std::size_t waiters =
      known_waiters.size() + without(waiters_for_the_unnamed(graph), known_waiters).size();

  // A run's vote counts the ranks of one call. Where it takes the whole job to outvote the
  // suspects, they hang instead, which needs no vote.
  const bool each_call_outvotes = std::ranges::all_of(standoff.blockages, [&](const Blockage& at) {
    const std::size_t awaited = count_among(at.awaited(), suspects);
    return awaited == 0 || (awaited == suspects.size() && at.arrivals.size() > awaited);
  });
  const bool is_even = waiters == suspects.size();
  if (is_even) standoff.likelier = strays_from_neighbours(job, standoff.blockages.front());
  const bool are_outvoted = waiters > suspects.size() || standoff.likelier == suspects;
  standoff.suspects_hang =
      !held.empty() || (are_outvoted && !each_call_outvotes && graph.on_cycles().empty());
  standoff.is_tie = is_even && !standoff.suspects_hang;
  if (waiters < suspects.size() && !standoff.suspects_hang) standoff.outvoted = known_waiters;
  return standoff;
}

std::optional<Standoff> by_cycle(const Job& job, const WaitGraph& graph) {
  const std::vector<Blockage> cycle = graph.shortest_cycle();
  if (cycle.empty()) return std::nullopt;
  std::vector<int> callers;
  std::vector<int> awaited;
  for (const Blockage& blockage : cycle) {
    std::ranges::copy(blockage.callers(), back_inserter(callers));
    std::ranges::copy(blockage.awaited(), back_inserter(awaited));
  }
  callers = sorted_set(std::move(callers));
  awaited = sorted_set(std::move(awaited));
  Standoff standoff{Cause::cycle, cycle};
  standoff.bystanders = without(awaited, callers);
  // Ranks that wait for its victims often close longer cycles, and a run would blame them too.
  const std::vector<int> voters = without(awaited, standoff.bystanders);
  if (graph.on_cycles() == voters) {
    standoff.blockages.clear();
    const auto has_voters = [&](const Blockage& at) {
      return count_among(at.callers(), voters) > 0;
    };
    keep_waiters(graph, voters, has_voters, standoff);
  }

  std::vector<std::size_t> sides;
  sides.reserve(cycle.size());
  for (const Blockage& blockage : cycle) sides.push_back(count_among(blockage.callers(), voters));
  standoff.is_tie = has_no_largest(sides);
  for (const Blockage& blockage : cycle) {
    if (standoff.is_tie && cycle.size() == 2 && standoff.likelier.empty())
      standoff.likelier = strays_from_neighbours(job, blockage);
  }
  return standoff;
}

/// Callers whose only peers have no dump, and whose call is not that of the groups beside theirs.
std::vector<int> odd_callers(const Job& job, const Survey& survey) {
  for (const auto* const meetings : {&survey.open, &survey.doubtful}) {
    for (const Meeting& meeting : *meetings) {
      if (meeting.arrivals.size() <= meeting.unseen.size() && differs_from_neighbours(job, meeting))
        return meeting.callers();
    }
  }
  return {};
}

std::optional<Standoff> by_silence(const Job& job, const WaitGraph& graph) {
  // Where so many dumps are lacking, to lack one is no sign of guilt.
  if (2 * std::ssize(job.missing) >= job.ranks) return std::nullopt;
  // Nor is it if calls are stuck that no missing rank can have a part in.
  if (std::ranges::any_of(graph.unhindered(),
                          [](const Meeting& each) { return !each.group->is_inferred; }))
    return std::nullopt;
  std::vector<int> suspects;
  std::vector<int> sole_suspects;
  for (const Blockage& blockage : graph.blockages()) {
    const std::vector<int> awaited = blockage.awaited();
    if (count_among(awaited, job.missing) == awaited.size()) {
      std::ranges::copy(awaited, back_inserter(sole_suspects));
    }
    // The others that it awaits may be stuck with a missing rank, which names no group.
    if (job.is_gloo && count_among(blockage.unseen, job.missing) == blockage.unseen.size())
      std::ranges::copy(blockage.unseen, back_inserter(suspects));
  }
  if (!sole_suspects.empty()) suspects = sole_suspects;
  if (suspects.empty()) return std::nullopt;
  Standoff standoff{Cause::silence, {}, sorted_set(std::move(suspects)), true};
  keep_waiters_for_suspects(graph, standoff);
  return standoff;
}

bool has_unfinished_calls(const Job& job, const std::set<int>& ranks) {
  return std::ranges::any_of(ranks, [&](int rank) {
    return !std::ranges::all_of(job.dump_of(rank)->calls, &RecordedCall::is_finished);
  });
}

}  // namespace

Standoff Standoff::of(const Job& job, const Survey& survey, const WaitGraph& graph) {
  for (const auto explain : {by_dispute, by_absence, by_cycle}) {
    if (std::optional<Standoff> standoff = explain(job, graph)) return *std::move(standoff);
  }
  if (std::optional<Standoff> standoff = by_silence(job, graph)) {
    std::vector<int> odd = odd_callers(job, survey);
    return odd.empty() ? *std::move(standoff)
                       : Standoff{.cause = Cause::unclear, .likelier = std::move(odd)};
  }
  const bool has_calls = std::ranges::any_of(
      job.dumps, [](const Dump* dump) { return dump != nullptr && !dump->calls.empty(); });
  const bool is_all_clear = has_calls && survey.open.empty() && job.missing.empty() &&
                            survey.miscounted.empty() && survey.stale.empty() &&
                            ((job.is_gloo && job.is_size_known) || survey.lingering.empty()) &&
                            !has_unfinished_calls(job, survey.overwritten);
  return {is_all_clear ? Cause::none : Cause::unclear};
}

}  // namespace ranksim::dumps
