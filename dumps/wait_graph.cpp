#include "dumps/wait_graph.hpp"

#include <algorithm>

#include "harness/state/rank_sets.hpp"

namespace ranksim::dumps {
namespace {

using Standing = WaitGraph::Standing;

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
      const auto started = std::ranges::count(meeting.arrivals, Progress::started,
                                              [](Arrival each) { return each.call->progress; });
      if (2 * started < std::ssize(meeting.unfinished()) || !meeting.is_agreed()) continue;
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
  std::vector<int> ranks = absent;
  ranks.insert(ranks.end(), unseen.begin(), unseen.end());
  ranks.insert(ranks.end(), behind.begin(), behind.end());
  return harness::sorted_set(std::move(ranks));
}

WaitGraph::WaitGraph(const Job& job, const Survey& survey)
    : standings_(static_cast<std::size_t>(job.ranks), Standing::idle) {
  const auto mark = [&](const auto& ranks, Standing as) {
    for (const int rank : ranks) {
      if (standing(rank) == Standing::idle) standings_[static_cast<std::size_t>(rank)] = as;
    }
  };
  mark(job.missing, Standing::missing);
  mark(survey.stale, Standing::unknown);
  mark(survey.overwritten, Standing::unknown);
  const Rehearsal rehearsal(survey, standings_);
  for (const Meeting& meeting : survey.doubtful) mark(meeting.callers(), Standing::unknown);

  for (std::size_t index = 0; index < survey.open.size(); ++index) {
    const Meeting& meeting = survey.open[index];
    if (rehearsal.has_met(index)) {
      if (unhindered_.empty() || unhindered_.back().group != meeting.group)
        unhindered_.push_back(meeting);
    } else if (!rehearsal.present_at(index).empty()) {
      Blockage& blockage = blockages_.emplace_back(Blockage{meeting});
      blockage.arrivals = rehearsal.present_at(index);
      std::ranges::sort(blockage.arrivals, {}, &Arrival::rank);
      blockage.behind = harness::without(meeting.callers(), blockage.callers());
    }
  }
  std::ranges::stable_sort(blockages_, {}, &Meeting::time_ns);
  connect();
}

void WaitGraph::connect() {
  waits_ = harness::Digraph(standings_.size() + blockages_.size());
  std::size_t node = standings_.size();
  for (const Blockage& blockage : blockages_) {
    for (const int rank : blockage.callers()) waits_.connect(static_cast<std::size_t>(rank), node);
    for (const int rank : blockage.awaited()) waits_.connect(node, static_cast<std::size_t>(rank));
    ++node;
  }
}

std::vector<int> WaitGraph::ranks_among(const std::vector<bool>& nodes) const {
  std::vector<int> ranks;
  for (std::size_t rank = 0; rank < standings_.size(); ++rank) {
    if (nodes[rank]) ranks.push_back(static_cast<int>(rank));
  }
  return ranks;
}

std::vector<int> WaitGraph::awaited(Standing standing) const {
  std::vector<bool> is_chosen(standings_.size());
  for (std::size_t rank = 0; rank < standings_.size(); ++rank)
    is_chosen[rank] = standings_[rank] == standing && !waits_.predecessors(rank).empty();
  return ranks_among(is_chosen);
}

std::vector<int> WaitGraph::with_waiters(std::vector<int> ranks) const {
  std::vector<bool> is_reached(standings_.size() + blockages_.size());
  std::vector<std::size_t> frontier(ranks.begin(), ranks.end());
  while (!frontier.empty()) {
    const std::size_t node = frontier.back();
    frontier.pop_back();
    if (is_reached[node]) continue;
    is_reached[node] = true;
    std::ranges::copy(waits_.predecessors(node), std::back_inserter(frontier));
  }
  return ranks_among(is_reached);
}

std::vector<int> WaitGraph::on_cycles() const { return ranks_among(waits_.tangled()); }

std::vector<Blockage> WaitGraph::shortest_cycle() const {
  constexpr std::size_t two_blockages = 4;
  const std::vector<bool> is_cyclic = waits_.tangled();
  std::vector<std::size_t> shortest;
  for (std::size_t node = standings_.size(); node < is_cyclic.size(); ++node) {
    if (!is_cyclic[node] || shortest.size() == two_blockages) continue;
    std::vector<std::size_t> cycle = waits_.shortest_cycle_through(node);
    if (!cycle.empty() && (shortest.empty() || cycle.size() < shortest.size()))
      shortest = std::move(cycle);
  }
  std::ranges::sort(shortest);
  std::vector<Blockage> blockages;
  for (const std::size_t node : shortest) {
    if (node >= standings_.size()) blockages.push_back(blockages_[node - standings_.size()]);
  }
  return blockages;
}

}  // namespace ranksim::dumps
