#include "harness/state/wait_graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Obstacle = WaitGraph::Obstacle;
using State = WaitGraph::State;
using Reason = WaitBegan::Reason;

/// A pause of no length only lets a fault strike before a call.
bool is_computing(const RankRecord& record) {
  return record.wait && record.wait->reason == Reason::compute &&
         record.wait->deadline > record.wait->since;
}

class Surveyor {
 public:
  Surveyor(const JobState& job, Duration now) : job_(job) { result_.time = now; }

  WaitGraph survey() && {
    result_.waits.resize(static_cast<std::size_t>(job_.size()));
    for (int rank = 0; rank < job_.size(); ++rank) survey_queues(rank);
    for (Obstacle& obstacle : result_.obstacles) link_to_those_ahead(obstacle);
    for (int rank = 0; rank < job_.size(); ++rank) {
      result_.states.push_back(survey_rank(rank));
      result_.worlds.push_back(job_.rank(rank).world);
    }
    RANKSIM_ASSERT(result_.states.size() == result_.waits.size());
    return std::move(result_);
  }

 private:
  void survey_queues(int rank) {
    const RankRecord& record = job_.rank(rank);
    if (record.has_ended) return;
    for (const auto& [group, membership] : record.groups) {
      if (membership.has_failed || !job_.knows(group)) continue;
      for (const PendingCall& call : membership.pending) {
        if (call.number != membership.pending.front().number) break;
        if (call.peer != rank) result_.fronts[{rank, group}].push_back(join_call(rank, call));
      }
    }
  }

  std::size_t join_call(int rank, const PendingCall& call) {
    std::size_t index = result_.obstacles.size();
    if (!is_point_to_point(call.kind))
      index = collectives_.try_emplace({call.group, call.sequence}, index).first->second;
    if (index == result_.obstacles.size()) result_.obstacles.push_back(obstacle_of(rank, call));
    Obstacle& obstacle = result_.obstacles[index];
    RANKSIM_ASSERT(obstacle.waiters.size() == obstacle.calls.size());
    RANKSIM_ASSERT(obstacle.waiters.empty() || obstacle.waiters.back() <= rank);
    obstacle.waiters.push_back(rank);
    obstacle.calls.push_back(call);
    obstacle.since = std::min(obstacle.since, call.issue_time);
    return index;
  }

  Obstacle obstacle_of(int rank, const PendingCall& call) const {
    const bool is_transfer = is_point_to_point(call.kind);
    Obstacle obstacle{
        .kind = is_transfer ? Obstacle::Kind::transfer : Obstacle::Kind::collective,
        .subject = job_.call_name(call),
        .group = call.group,
        .sequence = call.sequence,
        .since = call.issue_time,
        .parties = is_transfer ? std::vector{rank, call.peer} : job_.members(call.group).expand()};
    std::ranges::sort(obstacle.parties);
    for (const int party : obstacle.parties) {
      if (party != rank) place(party, rank, call, obstacle);
    }
    return obstacle;
  }

  /// Lists `party` as absent from `rank`'s call, or as queued, unless it has begun its own half.
  void place(int party, int rank, const PendingCall& call, Obstacle& obstacle) const {
    RANKSIM_ASSERT(party != rank);
    static const Membership outsider;
    const Membership* const known = job_.membership(party, call.group);
    const Membership& membership = known == nullptr ? outsider : *known;
    const bool is_transfer = is_point_to_point(call.kind);
    const CallKind answer = call.kind == CallKind::send ? CallKind::recv : CallKind::send;
    const std::int64_t position = is_transfer ? call.turn : call.sequence;
    Progress progress = membership.collectives;
    if (is_transfer) {
      const auto found = membership.transfers.find({answer, rank});
      progress = found == membership.transfers.end() ? Progress{} : found->second;
    }
    const auto is_its_half = [&](const PendingCall& other) {
      return is_transfer ? other.kind == answer && other.peer == rank && other.turn == position
                         : other.sequence == position;
    };
    const auto& pending = membership.pending;
    const bool has_ended = job_.rank(party).has_ended;
    if (progress.issued < position || (has_ended && std::ranges::any_of(pending, is_its_half))) {
      obstacle.absent.push_back(party);
    } else if (!pending.empty() && !membership.has_failed && !has_ended) {
      // A batch's sends and receives come after its collectives.
      const auto half = std::ranges::find_if(pending, is_its_half);
      const auto is_ahead = [&](const PendingCall& other) {
        return other.number < half->number ||
               (other.number == half->number && is_transfer && !is_point_to_point(other.kind));
      };
      if (half != pending.end() && std::ranges::any_of(pending, is_ahead))
        obstacle.queued.push_back(party);
    }
  }

  void link_to_those_ahead(Obstacle& obstacle) {
    for (const int rank : obstacle.queued) {
      const std::vector<std::size_t>& front = result_.fronts[{rank, obstacle.group}];
      const auto is_collective = [&](std::size_t index) {
        return result_.obstacles[index].kind == Obstacle::Kind::collective;
      };
      const bool has_collective = std::ranges::any_of(front, is_collective);
      for (const std::size_t index : front) {
        if (!has_collective || is_collective(index)) obstacle.ahead.push_back(index);
      }
    }
  }

  State survey_rank(int rank) {
    const RankRecord& record = job_.rank(rank);
    if (record.has_ended) return record.uncaught ? State::threw : State::returned;
    const Wait* const wait = record.wait ? &*record.wait : nullptr;
    std::string activity = wait == nullptr ? "" : survey_wait(rank, record, *wait);
    const bool is_blocked = !result_.waits[static_cast<std::size_t>(rank)].empty();
    // A rank that was lost between calls is described by its last call, and so is at that line.
    const bool is_after_last_call =
        record.lost_to && activity.empty() && record.last_call && !is_computing(record);
    if (record.lost_to) {
      result_.lost_to[rank] = *record.lost_to;
      activity = describe_lost(rank, record, activity);
    } else if (is_blocked) {
      activity = "waiting " + activity;
    } else {
      activity = describe_busy(rank, wait);
    }
    if (wait != nullptr && wait->unwinding) activity += ", while an exception unwinds its stack";
    Site site = record.last_call ? record.last_call->site : Site{};
    if (wait != nullptr && !is_after_last_call) site = wait->site;
    result_.sites.push_back(job_.site(rank, site, activity));
    if (record.lost_to) return State::lost;
    return is_blocked ? State::blocked : State::busy;
  }

  /// What completes "waiting ...". Empty if it is not.
  std::string survey_wait(int rank, const RankRecord& record, const Wait& wait) {
    if (wait.reason == Reason::compute) return {};
    if (wait.reason == Reason::call || wait.reason == Reason::poll)
      return survey_call(rank, record, wait.call);
    if (!record.lost_to) join_wait(rank, wait);
    return wait.what;
  }

  std::string survey_call(int rank, const RankRecord& record, CallNumber number) {
    for (const auto& [group, membership] : record.groups) {
      const auto awaited = std::ranges::find(membership.pending, number, &PendingCall::number);
      const auto front = result_.fronts.find({rank, group});
      if (awaited == membership.pending.end() || front == result_.fronts.end() ||
          front->second.empty()) {
        continue;
      }
      // What holds it up is the front of its group's queue.
      const std::vector<std::size_t>& indices = front->second;
      result_.waits[static_cast<std::size_t>(rank)] = indices;
      const auto holdup = std::ranges::find_if(
          indices, [&](std::size_t index) { return !result_.obstacles[index].is_complete(); });
      const Obstacle& shown = result_.obstacles[holdup == indices.end() ? indices[0] : *holdup];
      // Ranks that disagree on a collective share its obstacle, but not its name.
      const auto own =
          std::ranges::find(membership.pending, shown.sequence, &PendingCall::sequence);
      std::string name = shown.sequence == 0 ? shown.name() : "in " + job_.call_name(*own);
      if (membership.pending.front().number != number)
        name += fmt::format(", which is ahead of its {}", name_of(awaited->kind));
      // An async call is waited for somewhere else.
      if (const Site issue = membership.pending.front().site;
          record.wait->site.line != issue.line) {
        const bool is_same_file = std::string_view(issue.file) == record.wait->site.file;
        name += is_same_file ? fmt::format(", from line {}", issue.line)
                             : fmt::format(", from {}:{}", issue.file, issue.line);
      }
      return name;
    }
    return {};
  }

  void join_wait(int rank, const Wait& wait) {
    const bool is_socket = wait.reason == Reason::socket;
    const int peer = wait.peer == rank ? no_rank : wait.peer;
    const auto [entry, is_new] = waits_.try_emplace({wait.what, peer}, result_.obstacles.size());
    if (is_new) {
      Obstacle& obstacle = result_.obstacles.emplace_back();
      obstacle.kind = is_socket ? Obstacle::Kind::socket : Obstacle::Kind::store;
      obstacle.subject = wait.what;
      obstacle.since = wait.since;
      if (!is_socket) obstacle.keys = job_.rank(rank).keys_asked;
      if (peer != no_rank) obstacle.parties = {peer};
      if (is_socket) obstacle.absent = obstacle.parties;
    }
    Obstacle& obstacle = result_.obstacles[entry->second];
    obstacle.waiters.push_back(rank);
    obstacle.parties.insert(std::ranges::upper_bound(obstacle.parties, rank), rank);
    result_.waits[static_cast<std::size_t>(rank)] = {entry->second};
  }

  std::string describe_busy(int rank, const Wait* wait) const {
    if (wait == nullptr && job_.rank(rank).last_call)
      return "in its own code, after issuing " + job_.last_call_name(rank);
    if (wait == nullptr) return "about to run";
    if (wait->reason != Reason::compute) return "about to leave a call";
    // Rounded, so that ranks which differ only by their start skew fold into one line.
    const Duration left = wait->deadline == no_timeout ? no_timeout : wait->deadline - result_.time;
    if (left < std::chrono::seconds(1) || left == no_timeout) return "computing";
    const auto seconds = std::chrono::round<std::chrono::seconds>(left);
    return "computing, for another " + (seconds < std::chrono::minutes(10)
                                            ? fmt::format("{} s", seconds.count())
                                            : format_duration(seconds));
  }

  std::string describe_lost(int rank, const RankRecord& record, const std::string& waiting) const {
    RANKSIM_ASSERT(record.lost_to.has_value());
    const std::string_view verb = job_.faults()[*record.lost_to].type().lost_as;
    const bool is_in_call = !waiting.empty() && (record.wait->reason == Reason::call ||
                                                 record.wait->reason == Reason::poll);
    if (is_in_call) return fmt::format("{} {}", verb, waiting);
    if (!waiting.empty()) return fmt::format("{} while waiting {}", verb, waiting);
    if (is_computing(record)) return fmt::format("{} while computing", verb);
    if (record.last_call)
      return fmt::format("{} after issuing {}", verb, job_.last_call_name(rank));
    return fmt::format("{} before its first call", verb);
  }

  const JobState& job_;
  WaitGraph result_;
  std::map<std::pair<GroupId, std::int64_t>, std::size_t> collectives_;
  std::map<std::pair<std::string, int>, std::size_t> waits_;
};

}  // namespace

std::string WaitGraph::Obstacle::describe(const std::vector<int>& ranks) const {
  return fmt::format("{} {} {}", format_ranks(ranks), ranks.size() == 1 ? "waits" : "wait", name());
}

WaitGraph WaitGraph::of(const JobState& job, Duration now) { return Surveyor(job, now).survey(); }

void WaitGraph::add_late_providers(const KeyState& keys) {
  for (Obstacle& obstacle : obstacles) {
    std::set<int> late;
    for (const std::size_t key : obstacle.keys) {
      for (const int rank : keys.providers_after(key, time)) {
        if (!std::ranges::binary_search(obstacle.waiters, rank)) late.insert(rank);
      }
    }
    if (late.empty()) continue;
    obstacle.absent.assign(late.begin(), late.end());
    late.insert(obstacle.parties.begin(), obstacle.parties.end());
    obstacle.parties.assign(late.begin(), late.end());
  }
}

std::vector<int> WaitGraph::select(const std::vector<int>& ranks, State wanted) const {
  std::vector<int> selected;
  for (const int rank : ranks) {
    if (state(rank) == wanted) selected.push_back(rank);
  }
  return selected;
}

std::vector<int> WaitGraph::all_in(State wanted) const {
  std::vector<int> selected;
  for (int rank = 0; rank < std::ssize(states); ++rank) {
    if (state(rank) == wanted) selected.push_back(rank);
  }
  return selected;
}

std::vector<std::size_t> WaitGraph::reach(const std::vector<std::size_t>& roots) const {
  std::vector<bool> is_seen(obstacles.size());
  std::vector<std::size_t> reached;
  const auto visit = [&](const std::vector<std::size_t>& indices) {
    for (const std::size_t index : indices) {
      if (!is_seen[index]) reached.push_back(index);
      is_seen[index] = true;
    }
  };
  visit(roots);
  for (std::size_t next = 0; next < reached.size();) {
    const Obstacle& obstacle = obstacles[reached[next++]];
    visit(obstacle.ahead);
    for (const int rank : obstacle.absent) visit(waits[static_cast<std::size_t>(rank)]);
  }
  return reached;
}

std::vector<Waiting> WaitGraph::waiting_ranks() const {
  std::vector<std::size_t> roots;
  for (const std::vector<std::size_t>& indices : waits)
    roots.insert(roots.end(), indices.begin(), indices.end());
  std::vector<Waiting> graph;
  for (const std::size_t index : reach(roots)) {
    const Obstacle& obstacle = obstacles[index];
    Waiting waiting{obstacle.waiters, obstacle.name(), select(obstacle.parties, State::lost)};
    std::erase_if(waiting.waiters, [&](int rank) { return state(rank) == State::lost; });
    waiting.waiters.erase(std::ranges::unique(waiting.waiters).begin(), waiting.waiters.end());
    std::vector<int>& awaited = waiting.awaited;
    awaited.insert(awaited.end(), obstacle.absent.begin(), obstacle.absent.end());
    awaited.insert(awaited.end(), obstacle.queued.begin(), obstacle.queued.end());
    std::ranges::sort(awaited);
    awaited.erase(std::ranges::unique(awaited).begin(), awaited.end());
    if (!waiting.waiters.empty()) graph.push_back(std::move(waiting));
  }
  return graph;
}

}  // namespace ranksim::harness
