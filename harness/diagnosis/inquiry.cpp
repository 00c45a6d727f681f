#include "harness/diagnosis/inquiry.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ranksim::harness {
namespace {

using namespace detail;
using Source = Origin::Source;
using Rule = Explanation (*)(const Inquiry&);

Explanation first_that_applies(std::initializer_list<Rule> rules, const Inquiry& inquiry) {
  for (const Rule rule : rules) {
    if (Explanation finding = rule(inquiry)) return finding;
  }
  return std::nullopt;
}

// In both lists, what would have hung without any fault comes before the faults.

Explanation explain_vain_wait(Inquiry& inquiry) {
  const auto certain = [&] {
    return first_that_applies({explain_by_ended_caller, explain_by_cycle_of_calls,
                               explain_by_lost_party, explain_by_port, explain_by_network_fault,
                               explain_by_lost_store, explain_by_ended_peer, explain_by_late_party},
                              inquiry);
  };
  if (Explanation finding = certain()) return finding;
  if (inquiry.open_ended() != nullptr) {
    // Any rank might have set the key, so whatever holds any rank up may be the cause.
    const Origin everywhere{Source::nothing_moves, no_rank, 0, {}};
    std::vector<const WaitPoint*> all = points_behind(everywhere, inquiry.wait_graph);
    std::erase(all, inquiry.points.front());
    all.insert(all.begin(), inquiry.points.front());
    inquiry.points = std::move(all);
    if (Explanation finding = explain_by_anyone_lost(inquiry)) return finding;
    if (Explanation finding = certain()) return finding;
  }
  return first_that_applies(
      {explain_by_deaf_port, explain_by_anyone_ended, explain_by_any_cycle, explain_by_anyone_late},
      inquiry);
}

Explanation explain_broken_connection(const Inquiry& inquiry) {
  return first_that_applies(
      {explain_by_ended_caller, explain_by_cycle_of_calls, explain_by_lost_party, explain_by_port,
       explain_by_network_fault, explain_by_deaf_port, explain_by_lost_store},
      inquiry);
}

/// A watchdog aborts a call that is stuck. A rank that is only busy is no reason, though.
Explanation explain_abort(const Inquiry& inquiry) {
  return first_that_applies(
      {explain_by_ended_caller, explain_by_cycle_of_calls, explain_by_lost_party,
       explain_by_network_fault, explain_by_lost_store},
      inquiry);
}

/// Where no rule applies. An empty message stands for that of the uncaught error.
Finding unexplained(const Inquiry& inquiry) {
  const Origin& origin = inquiry.origin;
  if (origin.source == Source::nothing_moves)
    return {.kind = "deadlock", .message = "no rank can move"};
  if (origin.source == Source::abort) {
    return {.kind = "exception",
            .message = fmt::format("rank {} aborted {}, which was still needed", origin.rank,
                                   inquiry.job.group_name(origin.group)),
            .culprits = {origin.rank},
            .sites = {inquiry.job.site(origin.rank, origin.site, "aborted it")},
            .help = inquiry.job.words(
                {"catch the CommError on every member, and regroup", resume_advice})};
  }
  const auto& points = inquiry.points;
  const auto complete = std::ranges::find_if(points, &WaitPoint::is_complete);
  if (origin.is_vain_wait() && complete != points.end()) {
    return {.kind = "network",
            .message = fmt::format("{}; all have come, but the data did not cross in time",
                                   (*complete)->describe()),
            .help = "raise the timeout, which counts from when a call is issued"};
  }
  const bool is_of_network = origin.kind == ErrorKind::network || origin.kind == ErrorKind::timeout;
  return {.kind = is_of_network ? "network" : "exception", .culprits = {origin.rank}};
}

}  // namespace

const WaitPoint* Inquiry::open_ended() const {
  const auto found = std::ranges::find_if(points, &WaitPoint::is_open_ended);
  return found == points.end() ? nullptr : *found;
}

std::vector<const WaitPoint*> points_behind(const Origin& origin, const WaitGraph& wait_graph) {
  std::vector<std::size_t> roots;
  if (origin.source == Source::nothing_moves) {
    for (const int rank : wait_graph.all_in(WaitGraph::State::blocked)) {
      const std::vector<std::size_t>& waits = wait_graph.waits_of(rank);
      roots.insert(roots.end(), waits.begin(), waits.end());
    }
  } else if (origin.source == Source::call || origin.source == Source::abort) {
    const auto front = wait_graph.fronts.find({origin.rank, origin.group});
    if (front != wait_graph.fronts.end()) roots = front->second;
  } else if (origin.source == Source::store || origin.source == Source::socket) {
    roots = wait_graph.waits_of(origin.rank);
  }
  return wait_graph.reach(roots);
}

bool is_at_a_limit(const RunStopped& stopped, const JobState& job) {
  if (stopped.reason != RunStopped::Reason::nothing_can_move) return true;
  for (int rank = 0; rank < job.size(); ++rank) {
    const RankRecord& record = job.rank(rank);
    if (record.wait && record.wait->reason == WaitBegan::Reason::compute &&
        record.wait->deadline == no_timeout && !record.lost_to)
      return true;
  }
  return false;
}

std::optional<Finding> diagnose_polling(const WaitGraph& wait_graph, const JobState& job) {
  // What has ended a rank has a finding already.
  if (!wait_graph.all_in(WaitGraph::State::threw).empty()) return std::nullopt;
  const Origin origin{Source::nothing_moves, no_rank, 0, wait_graph.time};
  Inquiry inquiry{origin, wait_graph, job, {}};
  // A younger call may just be under way.
  for (const WaitPoint& point : wait_graph.points) {
    if (point.is_call() && point.since <= wait_graph.time / 2) inquiry.points.push_back(&point);
  }
  if (Explanation finding = explain_abort(inquiry)) return finding;
  for (int rank = 0; rank < job.size() && !wait_graph.lost_to.empty(); ++rank) {
    if (wait_graph.lost_to.contains(rank) || job.keys().polling(rank) == nullptr) continue;
    const std::vector<int> lost = lost_in_world_of(rank, wait_graph, job);
    if (lost.empty()) break;
    return rank_lost(lost, fmt::format(", while rank {} polls the store", rank), wait_graph, job);
  }
  return std::nullopt;
}

Finding diagnose(const Origin& origin, const WaitGraph& wait_graph, const JobState& job) {
  Inquiry inquiry{origin, wait_graph, job, points_behind(origin, wait_graph)};
  // A rank that has ended would come first, and that is no failure if it has skipped the test.
  Explanation finding = job.has_any_skipped() ? explain_by_cycle_of_calls(inquiry) : std::nullopt;
  if (finding) return *std::move(finding);
  if (origin.source == Source::abort) {
    finding = explain_abort(inquiry);
  } else if (origin.is_vain_wait()) {
    finding = explain_vain_wait(inquiry);
  } else if (origin.kind == ErrorKind::network ||
             (origin.kind == ErrorKind::store && origin.source == Source::call)) {
    finding = explain_broken_connection(inquiry);
  }
  return finding ? *std::move(finding) : unexplained(inquiry);
}

}  // namespace ranksim::harness
