#include "harness/ledger/standstill.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/support/text.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Obstacle = Standstill::Obstacle;
using Reason = WaitBegan::Reason;

class Surveyor {
 public:
  Surveyor(const Ledger& ledger, Duration now) : ledger_(ledger) { result_.time = now; }

  Standstill survey() && {
    for (int rank = 0; rank < ledger_.size(); ++rank) result_.states.push_back(survey_rank(rank));
    return std::move(result_);
  }

 private:
  Standstill::State survey_rank(int rank) {
    const RankRecord& record = ledger_.rank(rank);
    if (record.has_ended) {
      return record.uncaught ? Standstill::State::threw : Standstill::State::returned;
    }
    if (!record.wait) {
      result_.sites.push_back(ledger_.site(rank, {}, "about to run"));
      return Standstill::State::busy;
    }
    const Wait& wait = *record.wait;
    std::string note;
    bool is_blocked = true;
    if (wait.reason == Reason::compute) {
      // Rounded, so that ranks which differ only by their start skew fold into one line.
      const Duration left = wait.deadline == no_timeout ? no_timeout : wait.deadline - result_.time;
      note = left >= std::chrono::seconds(1) && left != no_timeout
                 ? "computing, for another " +
                       format_duration(std::chrono::round<std::chrono::seconds>(left))
                 : "computing";
      is_blocked = false;
    } else if (wait.reason == Reason::call || wait.reason == Reason::poll) {
      note = survey_call(rank, record, wait.call);
      is_blocked = !note.empty();
      if (!is_blocked) note = "about to leave a call";
    } else {
      note = "waiting " + wait.what;
      obstacle(wait.what, [](Obstacle&) {}).waiters.push_back(rank);
    }
    if (wait.unwinding) note += ", while an exception unwinds its stack";
    result_.sites.push_back(ledger_.site(rank, wait.site, std::move(note)));
    return is_blocked ? Standstill::State::blocked : Standstill::State::busy;
  }

  /// Empty if the call has finished meanwhile.
  std::string survey_call(int rank, const RankRecord& record, CallNumber number) {
    for (const auto& [group, membership] : record.groups) {
      const auto awaited = std::ranges::find(membership.pending, number, &PendingCall::number);
      if (awaited == membership.pending.end()) continue;
      // What holds it up is the front of its group's queue.
      const PendingCall& front = membership.pending.front();
      const PendingCall& holdup = add_obstacles(rank, group, membership.pending);
      std::string note = "waiting in " + ledger_.call_name(holdup, group);
      if (front.number != number) {
        note += fmt::format(", which is ahead of its {}", name_of(awaited->kind));
      }
      return note;
    }
    return {};
  }

  /// For each call of the front operation. Returns the first that some rank is absent from.
  const PendingCall& add_obstacles(int rank, GroupId group, const std::list<PendingCall>& pending) {
    const PendingCall* holdup = nullptr;
    for (const PendingCall& call : pending) {
      if (call.number != pending.front().number) break;
      if (call.peer == rank) continue;
      Obstacle& blocking = obstacle("in " + ledger_.call_name(call, group),
                                    [&](Obstacle& fresh) { fill(fresh, rank, group, call); },
                                    {group, is_point_to_point(call.kind) ? rank : no_rank});
      if (blocking.waiters.empty() || blocking.waiters.back() != rank)
        blocking.waiters.push_back(rank);
      if (holdup == nullptr && !blocking.absent.empty()) holdup = &call;
    }
    return holdup == nullptr ? pending.front() : *holdup;
  }

  void fill(Obstacle& obstacle, int rank, GroupId group, const PendingCall& call) const {
    obstacle.is_call = true;
    obstacle.group = group;
    obstacle.sequence = call.sequence;
    if (is_point_to_point(call.kind)) {
      if (!is_answering(call, rank, group)) obstacle.absent = {call.peer};
      return;
    }
    for (const int member : ledger_.members(group).expand()) {
      const Membership* const membership = ledger_.membership(member, group);
      if (membership == nullptr || membership->collectives_started < call.sequence) {
        obstacle.absent.push_back(member);
      }
    }
    std::ranges::sort(obstacle.absent);
  }

  /// Whether the peer has the other half of the send or receive at the front of its queue.
  bool is_answering(const PendingCall& call, int rank, GroupId group) const {
    const Membership* const peer = ledger_.membership(call.peer, group);
    if (peer == nullptr || ledger_.rank(call.peer).has_ended) return false;
    for (const PendingCall& other : peer->pending) {
      if (other.number != peer->pending.front().number) break;
      if (other.peer == rank && other.kind != call.kind) return true;
    }
    return false;
  }

  /// `owner` tells apart obstacles that have one name.
  template <class Fill>
  Obstacle& obstacle(const std::string& name, Fill fill_new, std::pair<GroupId, int> owner = {}) {
    const auto [entry, is_new] = index_.try_emplace({owner, name}, result_.obstacles.size());
    if (is_new) {
      result_.obstacles.emplace_back().name = name;
      fill_new(result_.obstacles.back());
    }
    return result_.obstacles[entry->second];
  }

  const Ledger& ledger_;
  Standstill result_;
  std::map<std::pair<std::pair<GroupId, int>, std::string>, std::size_t> index_;
};

}  // namespace

Standstill Standstill::of(const Ledger& ledger, Duration now) {
  return Surveyor(ledger, now).survey();
}

std::vector<int> Standstill::select(const std::vector<int>& ranks, State wanted) const {
  std::vector<int> selected;
  for (const int rank : ranks) {
    if (state(rank) == wanted) selected.push_back(rank);
  }
  return selected;
}

std::vector<int> Standstill::all_in(State wanted) const {
  std::vector<int> selected;
  for (int rank = 0; rank < std::ssize(states); ++rank) {
    if (state(rank) == wanted) selected.push_back(rank);
  }
  return selected;
}

}  // namespace ranksim::harness
