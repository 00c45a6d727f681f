#include "dumps/stops.hpp"

#include <algorithm>

#include "harness/state/rank_sets.hpp"

namespace ranksim::dumps {
namespace {

/// Lets the open meetings take place that can. A dump does not say which calls were async, so each
/// launch is taken to wait for the one before it.
class Rehearsal {
 public:
  Rehearsal(const Survey& survey, std::vector<Standing>& standings)
      : meetings_(&survey.open),
        standings_(&standings),
        queues_(standings.size()),
        fronts_(standings.size()),
        present_(survey.open.size()),
        has_met_(survey.open.size()) {
    for (std::size_t index = 0; index < survey.open.size(); ++index) {
      for (const auto& [rank, call] : survey.open[index].arrivals) {
        if (standing(rank) == Standing::idle) queue(rank).push_back({call, index});
      }
    }
    for (std::vector<Turn>& turns : queues_) std::ranges::stable_sort(turns, {}, &Turn::call);
    find_held_ranks();
    for (std::size_t rank = 0; rank < queues_.size(); ++rank)
      movable_.push_back(static_cast<int>(rank));
    while (!movable_.empty()) {
      const int rank = movable_.back();
      movable_.pop_back();
      move_on(rank);
    }
  }

  bool has_met(std::size_t meeting) const { return has_met_[meeting]; }
  /// The ranks for which it is next, or was.
  const std::vector<Arrival>& present_at(std::size_t meeting) const { return present_[meeting]; }

 private:
  struct Turn {
    const RecordedCall* call;
    std::size_t meeting;
  };

  Standing& standing(int rank) const { return (*standings_)[static_cast<std::size_t>(rank)]; }
  std::vector<Turn>& queue(int rank) { return queues_[static_cast<std::size_t>(rank)]; }

  /// Only with NCCL's timing on is any call `started`.
  void find_held_ranks() {
    for (const Meeting& meeting : *meetings_) {
      if (2 * meeting.count(Progress::started) < std::ssize(meeting.unfinished()) ||
          !meeting.is_agreed())
        continue;
      for (const auto& [rank, call] : meeting.arrivals) {
        if (call->progress != Progress::scheduled || queue(rank).empty() ||
            queue(rank).front().call->launch != call->launch)
          continue;
        standing(rank) = Standing::held;
        queue(rank).clear();
      }
    }
  }

  /// `front` spans the rank's current launch.
  void move_on(int rank) {
    const std::vector<Turn>& turns = queue(rank);
    auto& [begin, end] = fronts_[static_cast<std::size_t>(rank)];
    while (!turns.empty()) {
      while (begin < end && has_met_[turns[begin].meeting]) ++begin;
      if (begin < end) {
        standing(rank) = Standing::waiting;
        return;
      }
      if (end == turns.size()) {
        const bool is_through =
            std::ranges::all_of(turns, [](const Turn& turn) { return turn.call->is_finished(); });
        standing(rank) = is_through ? Standing::idle : Standing::unknown;
        return;
      }
      for (; end < turns.size() && turns[end].call->launch == turns[begin].call->launch; ++end)
        arrive({rank, turns[end].call}, turns[end].meeting);
    }
  }

  void arrive(Arrival arrival, std::size_t index) {
    const Meeting& meeting = (*meetings_)[index];
    present_[index].push_back(arrival);
    if (present_[index].size() < meeting.arrivals.size() || !meeting.absent.empty() ||
        !meeting.unseen.empty() || !meeting.is_agreed())
      return;
    has_met_[index] = true;
    for (const Arrival& each : meeting.arrivals) movable_.push_back(each.rank);
  }

  const std::vector<Meeting>* meetings_;
  std::vector<Standing>* standings_;
  std::vector<std::vector<Turn>> queues_;
  std::vector<std::pair<std::size_t, std::size_t>> fronts_;
  std::vector<std::vector<Arrival>> present_;
  std::vector<bool> has_met_;
  std::vector<int> movable_;
};

}  // namespace

std::vector<int> Blockage::awaited() const {
  return harness::united(harness::united(absent, unseen), behind);
}

Stops Stops::of(const Job& job, const Survey& survey) {
  Stops stops{std::vector(static_cast<std::size_t>(job.ranks), Standing::idle)};
  const auto mark = [&](const auto& ranks, Standing as) {
    for (const int rank : ranks) {
      if (stops.standing(rank) == Standing::idle)
        stops.standings[static_cast<std::size_t>(rank)] = as;
    }
  };
  mark(job.missing, Standing::missing);
  mark(survey.stale, Standing::unknown);
  mark(survey.overwritten, Standing::unknown);
  const Rehearsal rehearsal(survey, stops.standings);
  for (const Meeting& meeting : survey.doubtful) mark(meeting.callers(), Standing::unknown);

  for (std::size_t index = 0; index < survey.open.size(); ++index) {
    const Meeting& meeting = survey.open[index];
    if (rehearsal.has_met(index)) {
      if (stops.unhindered.empty() || stops.unhindered.back().group != meeting.group)
        stops.unhindered.push_back(meeting);
    } else if (!rehearsal.present_at(index).empty()) {
      Blockage& blockage = stops.blockages.emplace_back(Blockage{meeting});
      blockage.arrivals = rehearsal.present_at(index);
      std::ranges::sort(blockage.arrivals, {}, &Arrival::rank);
      blockage.behind = harness::without(meeting.callers(), blockage.callers());
    }
  }
  std::ranges::stable_sort(stops.blockages, {}, &Meeting::time_ns);
  return stops;
}

std::vector<int> Stops::awaited(Standing wanted) const {
  std::vector<int> ranks;
  for (const Blockage& blockage : blockages) {
    for (const int rank : blockage.awaited()) {
      if (standing(rank) == wanted) ranks.push_back(rank);
    }
  }
  return harness::sorted_set(std::move(ranks));
}

}  // namespace ranksim::dumps
