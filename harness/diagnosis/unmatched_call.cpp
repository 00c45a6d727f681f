#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "harness/diagnosis/inquiry.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Obstacle = WaitGraph::Obstacle;
using State = WaitGraph::State;

std::vector<int> ended_among(const std::vector<int>& ranks, const WaitGraph& wait_graph) {
  std::vector<int> ended;
  for (const int rank : ranks) {
    if (WaitGraph::is_ended(wait_graph.state(rank))) ended.push_back(rank);
  }
  return ended;
}

FindingSite last_site_of(int rank, const JobState& job) {
  const RankRecord& record = job.rank(rank);
  const std::string_view verb = record.uncaught ? "threw" : "returned";
  if (!record.last_call) return {.rank = rank, .note = fmt::format("{} without a call", verb)};
  return job.site(rank, record.last_call->site,
                  fmt::format("{} after {}", verb, job.last_call_name(rank)));
}

Finding unmatched_call(const Obstacle& obstacle, const std::vector<int>& callers,
                       const std::vector<int>& leavers, const JobState& job) {
  RANKSIM_ASSERT(!leavers.empty() && std::ranges::is_sorted(leavers));
  Finding finding{.kind = "unmatched_call",
                  .message = fmt::format("{}, but {} ended without {}", obstacle.describe(callers),
                                         format_ranks(leavers),
                                         obstacle.is_call() ? "making that call" : "answering"),
                  .culprits = outvoted({callers, leavers})};
  if (!obstacle.is_call()) finding.help = "check the key or address on both sides, and who sets it";
  for (const int rank : leavers) finding.sites.push_back(last_site_of(rank, job));
  return finding;
}

/// Whether the last call of `rank` is a collective that one of `callers` has not made.
class Witnesses {
 public:
  Witnesses(const std::vector<int>& callers, const JobState& job)
      : callers_(&callers), job_(&job) {}

  bool misses_a_caller(int rank) {
    const std::optional<PendingCall>& call = job_->rank(rank).last_call;
    if (!call || call->sequence == 0) return false;
    const auto [entry, is_new] = answers_.try_emplace({call->group, call->sequence});
    if (!is_new) return entry->second;
    return entry->second = std::ranges::any_of(*callers_, [&](int caller) {
             const Membership* const membership = job_->membership(caller, call->group);
             return membership != nullptr && membership->collectives.issued < call->sequence;
           });
  }

 private:
  const std::vector<int>* callers_;
  const JobState* job_;
  std::map<std::pair<GroupId, std::int64_t>, bool> answers_;
};

/// A rank that was still on its way at the first sign of trouble has chosen its side by now. One
/// that is stuck elsewhere is against the callers only if it is them that it waits for.
Finding unmatched_collective(const Obstacle& obstacle, const std::vector<int>& ended,
                             const JobState& job) {
  RANKSIM_ASSERT(obstacle.kind == Obstacle::Kind::collective && obstacle.sequence >= 1);
  std::vector<int> callers;
  std::vector<int> leavers;
  std::vector<int> stuck;
  for (const int member : obstacle.parties) {
    const Membership* const membership = job.membership(member, obstacle.group);
    const RankRecord& record = job.rank(member);
    const bool came = membership != nullptr && membership->collectives.issued >= obstacle.sequence;
    const bool returned = record.has_ended && !record.uncaught;
    const bool gave_up = membership != nullptr && membership->has_failed;
    if (std::ranges::binary_search(ended, member) || (!came && returned && !gave_up)) {
      leavers.push_back(member);
    } else if (came) {
      callers.push_back(member);
    } else if (!record.lost_to) {
      stuck.push_back(member);
    }
  }
  Finding finding = unmatched_call(obstacle, callers, leavers, job);
  Witnesses witnesses(callers, job);
  const auto against = static_cast<std::size_t>(
      std::ranges::count_if(stuck, [&](int rank) { return witnesses.misses_a_caller(rank); }));
  const std::size_t for_the_call = callers.size() + stuck.size() - against;
  const std::size_t for_leaving = leavers.size() + against;
  finding.culprits = for_the_call < for_leaving ? callers : leavers;
  if (for_the_call == for_leaving) {
    callers.insert(callers.end(), leavers.begin(), leavers.end());
    finding.culprits = sorted_set(std::move(callers));
  }
  return finding;
}

/// Whether, by the end, any rank but `peer` has issued a call that `leaver` has not answered.
bool is_missed_by_a_third(int leaver, int peer, const JobState& job) {
  for (const auto& [group, own] : job.rank(leaver).groups) {
    for (const int member : job.members(group).expand()) {
      const Membership* const other = job.membership(member, group);
      if (member == peer || member == leaver || other == nullptr) continue;
      if (other->collectives.issued > own.collectives.issued) return true;
      for (const auto& [asked, answer] :
           {std::pair(CallKind::send, CallKind::recv), std::pair(CallKind::recv, CallKind::send)}) {
        if (other->transfers_issued(asked, leaver) > own.transfers_issued(answer, member))
          return true;
      }
    }
  }
  return false;
}

/// The two ends tie, unless the one that has gone has let others down too.
Finding unmatched_transfer(const Obstacle& obstacle, int leaver, const JobState& job) {
  RANKSIM_ASSERT(obstacle.kind == Obstacle::Kind::transfer && obstacle.waiters.size() == 1);
  Finding finding = unmatched_call(obstacle, obstacle.waiters, {leaver}, job);
  if (is_missed_by_a_third(leaver, obstacle.waiters.front(), job)) finding.culprits = {leaver};
  return finding;
}

}  // namespace

Explanation explain_by_ended_caller(const Inquiry& inquiry) {
  for (const Obstacle* const obstacle : inquiry.obstacles) {
    if (!obstacle->is_call()) continue;
    const std::vector<int> ended = ended_among(obstacle->absent, inquiry.wait_graph);
    if (ended.empty()) continue;
    if (obstacle->kind == Obstacle::Kind::collective)
      return unmatched_collective(*obstacle, ended, inquiry.job);
    return unmatched_transfer(*obstacle, ended.front(), inquiry.job);
  }
  return std::nullopt;
}

Explanation explain_by_ended_peer(const Inquiry& inquiry) {
  for (const Obstacle* const obstacle : inquiry.obstacles) {
    const std::vector<int> ended = ended_among(obstacle->absent, inquiry.wait_graph);
    if (!ended.empty()) return unmatched_call(*obstacle, obstacle->waiters, ended, inquiry.job);
  }
  return std::nullopt;
}

// If no rank that is left can set a key, or went on to, those that have ended should have.
Explanation explain_by_anyone_ended(const Inquiry& inquiry) {
  const WaitGraph& wait_graph = inquiry.wait_graph;
  if (!may_be_late(inquiry).empty()) return std::nullopt;
  Obstacle all;
  for (const Obstacle* const obstacle : inquiry.obstacles) {
    if (!obstacle->is_open_ended()) continue;
    all.subject = all.waiters.empty() ? obstacle->subject : "on the store or on sockets";
    all.waiters.insert(all.waiters.end(), obstacle->waiters.begin(), obstacle->waiters.end());
  }
  std::vector<int> everyone(wait_graph.states.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  std::vector<int> ended = wait_graph.all_in(State::busy);
  std::ranges::copy(ended_among(everyone, wait_graph), std::back_inserter(ended));
  std::ranges::sort(ended);
  if (all.waiters.empty() || ended.empty()) return std::nullopt;
  return unmatched_call(all, sorted_set(all.waiters), ended, inquiry.job);
}

}  // namespace ranksim::harness
