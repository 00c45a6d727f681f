#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "harness/diagnosis/digraph.hpp"
#include "harness/diagnosis/inquiry.hpp"
#include "harness/diagnosis/pivots.hpp"
#include "harness/state/settings.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Obstacle = WaitGraph::Obstacle;
using State = WaitGraph::State;

/// One graph over ranks and obstacles.
class Cycles {
 public:
  /// Unless `only_calls`, a wait on the store counts as a wait for every blocked rank.
  Cycles(const Inquiry& inquiry, bool only_calls)
      : wait_graph_(inquiry.wait_graph),
        ranks_(wait_graph_.states.size()),
        anyone_(ranks_ + wait_graph_.obstacles.size()),
        graph_(anyone_ + 1) {
    // Lost ranks count too, since they may have been caught in the cycle first.
    for (int rank = 0; rank < std::ssize(wait_graph_.states); ++rank) {
      for (const std::size_t index : waits_of(rank))
        graph_.connect(vertex_of(rank), ranks_ + index);
    }
    std::vector<int> blocked = wait_graph_.all_in(State::blocked);
    // A rank in a call makes a truer cycle than one that waits for a key too.
    const auto is_in_call = [&](int rank) { return obstacle_of(vertex_of(rank))->is_call(); };
    if (std::ranges::any_of(blocked, is_in_call)) std::erase_if(blocked, std::not_fn(is_in_call));
    for (const int rank : blocked) graph_.connect(anyone_, vertex_of(rank));

    const bool anyone_is_busy = !wait_graph_.all_in(State::busy).empty();
    for (const Obstacle* const obstacle : inquiry.obstacles) {
      if (only_calls && !obstacle->is_call()) continue;
      const std::size_t vertex =
          ranks_ + static_cast<std::size_t>(obstacle - wait_graph_.obstacles.data());
      for (const int absent : obstacle->absent) graph_.connect(vertex, vertex_of(absent));
      for (const std::size_t index : obstacle->ahead) graph_.connect(vertex, ranks_ + index);
      if (obstacle->is_open_ended() && !anyone_is_busy) graph_.connect(vertex, anyone_);
    }
    cycle_ = graph_.short_cycle();
  }

  /// The obstacles of one of the cycles, in order. Empty if there is none.
  std::vector<const Obstacle*> one() const {
    std::vector<const Obstacle*> obstacles;
    for (const std::size_t vertex : cycle_) {
      if (vertex >= ranks_ && vertex < anyone_) obstacles.push_back(obstacle_of(vertex));
    }
    return obstacles;
  }

  /// Those of all cycles.
  std::vector<const Obstacle*> obstacles() const {
    const std::vector<bool> is_tangled = graph_.tangled();
    std::vector<const Obstacle*> obstacles;
    for (std::size_t vertex = ranks_; vertex < anyone_; ++vertex) {
      if (is_tangled[vertex]) obstacles.push_back(obstacle_of(vertex));
    }
    return obstacles;
  }

  /// The obstacles at which one mistake would explain every cycle, if there are few to try.
  std::vector<Pivot> pivots() const {
    constexpr std::size_t tries_max = 32;
    const std::vector<const Obstacle*> cycle = one();
    std::vector<Pivot> pivots;
    for (std::size_t step = 0; step < cycle_.size() && cycle_.size() <= tries_max; ++step) {
      const std::size_t vertex = cycle_[step];
      if (vertex == anyone_ || std::ranges::count(graph_.tangled(vertex), true) > 0) continue;
      const Obstacle* const obstacle =
          obstacle_of(vertex < ranks_ ? cycle_[(step + 1) % cycle_.size()] : vertex);
      if (std::ranges::count(pivots, obstacle, &Pivot::obstacle) > 0) continue;
      const auto place = std::ranges::find(cycle, obstacle);
      RANKSIM_ASSERT(place != cycle.end());
      pivots.push_back({obstacle, place == cycle.begin() ? cycle.back() : *(place - 1)});
    }
    return pivots;
  }

 private:
  static std::size_t vertex_of(int rank) { return static_cast<std::size_t>(rank); }

  const std::vector<std::size_t>& waits_of(int rank) const {
    return wait_graph_.waits[vertex_of(rank)];
  }

  /// For a rank, the first that it is blocked at.
  const Obstacle* obstacle_of(std::size_t vertex) const {
    return &wait_graph_.obstacles[vertex < ranks_ ? wait_graph_.waits[vertex][0] : vertex - ranks_];
  }

  const WaitGraph& wait_graph_;
  std::size_t ranks_;
  std::size_t anyone_;
  Digraph graph_;
  std::vector<std::size_t> cycle_;
};

std::vector<int> awaited_by(const Obstacle& obstacle) {
  std::vector<int> ranks = obstacle.absent;
  ranks.insert(ranks.end(), obstacle.queued.begin(), obstacle.queued.end());
  return sorted_set(std::move(ranks));
}

std::string describe_cycle(const std::vector<const Obstacle*>& cycle) {
  RANKSIM_ASSERT(!cycle.empty());
  constexpr std::size_t shown_max = 4;
  std::string path;
  std::string waits;
  for (const Obstacle* const obstacle : std::span(cycle).first(std::min(cycle.size(), shown_max))) {
    path += format_ranks(obstacle->waiters) + " -> ";
    waits += "\n" + obstacle->describe(obstacle->waiters);
    if (obstacle->kind == Obstacle::Kind::collective)
      waits += " for " + format_ranks(awaited_by(*obstacle));
  }
  if (cycle.size() > shown_max) path += fmt::format("{} more -> ", cycle.size() - shown_max);
  if (cycle.size() == 1 && cycle[0]->is_open_ended())
    return cycle[0]->describe(cycle[0]->waiters) + ", and every rank that could answer is waiting";
  return fmt::format("a cycle of waits: {}{}{}", path, format_ranks(cycle[0]->waiters), waits);
}

std::vector<int> blame(const Cycles& cycles, const Inquiry& inquiry) {
  const WaitGraph& wait_graph = inquiry.wait_graph;
  const std::vector<const Obstacle*> obstacles = cycles.obstacles();
  // Only a rank that is itself waited for has a say. The others just came to the same call.
  const bool is_anyone_awaited = std::ranges::any_of(obstacles, &Obstacle::is_open_ended);
  std::vector<bool> is_awaited(wait_graph.states.size(), is_anyone_awaited);
  for (const Obstacle* const obstacle : obstacles) {
    for (const int rank : awaited_by(*obstacle)) is_awaited[static_cast<std::size_t>(rank)] = true;
  }
  const auto side_of = [&](const Obstacle* obstacle) {
    std::vector<int> side = obstacle->waiters;
    std::erase_if(side, [&](int rank) { return !is_awaited[static_cast<std::size_t>(rank)]; });
    return side;
  };
  std::vector<Pivot> pivots = cycles.pivots();
  for (Pivot& pivot : pivots) pivot.side = side_of(pivot.obstacle);
  std::erase_if(pivots, [](const Pivot& pivot) { return pivot.side.empty(); });
  const bool trusts_lines = !is_dropped(line_order_check, inquiry.job.options());
  if (!pivots.empty()) return likeliest_culprits(std::move(pivots), trusts_lines);

  std::vector<std::vector<int>> sides;
  std::ranges::transform(obstacles, std::back_inserter(sides), side_of);
  return sides.size() == 1 ? sides.front() : outvoted(sides);
}

Explanation deadlock(const Inquiry& inquiry, bool only_calls) {
  const Cycles cycles(inquiry, only_calls);
  const std::vector<const Obstacle*> cycle = cycles.one();
  if (cycle.empty()) return std::nullopt;
  Finding finding{
      .kind = "deadlock", .message = describe_cycle(cycle), .culprits = blame(cycles, inquiry)};
  if (std::ranges::count(cycle, Obstacle::Kind::transfer, &Obstacle::kind) == std::ssize(cycle))
    finding.help = inquiry.job.words(
        {"check the peers; then batch each rank's sends and receives, or let one side receive "
         "first",
         "check the peers; then use batch_isend_irecv, or let one side receive first"});
  if (std::ranges::any_of(cycle, &Obstacle::is_open_ended))
    finding.help = "check that some rank sets the key, or connects, before it waits itself";
  return finding;
}

}  // namespace

Explanation explain_by_cycle_of_calls(const Inquiry& inquiry) { return deadlock(inquiry, true); }

Explanation explain_by_any_cycle(const Inquiry& inquiry) { return deadlock(inquiry, false); }

}  // namespace ranksim::harness
