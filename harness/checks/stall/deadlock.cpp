#include <fmt/core.h>

#include <algorithm>

#include "core/support/text.hpp"
#include "harness/checks/stall/inquiry.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Obstacle = Standstill::Obstacle;
using State = Standstill::State;

/// One graph over ranks and obstacles, from which all that lies on no cycle has been peeled off.
class Cycles {
 public:
  /// Unless `only_calls`, a wait on the store counts as a wait for every blocked rank.
  Cycles(const Inquiry& inquiry, bool only_calls)
      : standstill_(inquiry.standstill),
        ranks_(standstill_.states.size()),
        anyone_(ranks_ + standstill_.obstacles.size()),
        forward_(anyone_ + 1),
        backward_(anyone_ + 1),
        is_peeled_(anyone_ + 1) {
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      for (const std::size_t index : standstill_.waits[rank]) connect(rank, ranks_ + index);
      if (standstill_.states[rank] == State::blocked) connect(anyone_, rank);
    }
    const bool anyone_is_busy = !standstill_.all_in(State::busy).empty();
    for (const Obstacle* const obstacle : inquiry.obstacles) {
      if (only_calls && !obstacle->is_call()) continue;
      const std::size_t node =
          ranks_ + static_cast<std::size_t>(obstacle - standstill_.obstacles.data());
      for (const int absent : obstacle->absent) connect(node, static_cast<std::size_t>(absent));
      for (const std::size_t index : obstacle->ahead) connect(node, ranks_ + index);
      if (obstacle->is_open_ended() && !anyone_is_busy) connect(node, anyone_);
    }
    peel(forward_, backward_);
    peel(backward_, forward_);
  }

  std::vector<const Obstacle*> obstacles() const {
    std::vector<const Obstacle*> left;
    for (std::size_t node = ranks_; node < anyone_; ++node) {
      if (!is_peeled_[node]) left.push_back(obstacle_at(node));
    }
    return left;
  }

  /// The obstacles of one of the cycles, in order. There must be one.
  std::vector<const Obstacle*> one() const {
    std::vector<std::size_t> path;
    std::vector<bool> is_on_path(forward_.size());
    auto node = static_cast<std::size_t>(std::ranges::find(is_peeled_, false) - is_peeled_.begin());
    while (!is_on_path[node]) {
      is_on_path[node] = true;
      path.push_back(node);
      node = next_after(node, is_on_path);
    }
    std::vector<const Obstacle*> cycle;
    for (auto step = std::ranges::find(path, node); step != path.end(); ++step) {
      if (*step >= ranks_ && *step < anyone_) cycle.push_back(obstacle_at(*step));
    }
    return cycle;
  }

 private:
  using Edges = std::vector<std::vector<std::size_t>>;

  const Obstacle* obstacle_at(std::size_t node) const {
    return &standstill_.obstacles[node - ranks_];
  }

  void connect(std::size_t from, std::size_t to) {
    forward_[from].push_back(to);
    backward_[to].push_back(from);
  }

  /// From `anyone_`, a rank in a call makes a truer cycle than one that waits for a key too.
  std::size_t next_after(std::size_t node, const std::vector<bool>& is_on_path) const {
    const auto merit = [&](std::size_t next) {
      const bool is_in_call = next < ranks_ && !is_peeled_[next] &&
                              standstill_.obstacles[standstill_.waits[next][0]].is_call();
      return std::tuple(!is_peeled_[next], is_in_call, node == anyone_ && !is_on_path[next]);
    };
    return std::ranges::max(forward_[node], {}, merit);
  }

  void peel(const Edges& edges, const Edges& reverse_edges) {
    std::vector<std::size_t> remaining(edges.size());
    std::vector<std::size_t> loose;
    for (std::size_t node = 0; node < edges.size(); ++node) {
      for (const std::size_t next : edges[node]) remaining[node] += is_peeled_[next] ? 0U : 1U;
      if (!is_peeled_[node] && remaining[node] == 0) loose.push_back(node);
    }
    while (!loose.empty()) {
      const std::size_t node = loose.back();
      loose.pop_back();
      is_peeled_[node] = true;
      for (const std::size_t previous : reverse_edges[node]) {
        if (!is_peeled_[previous] && --remaining[previous] == 0) loose.push_back(previous);
      }
    }
  }

  const Standstill& standstill_;
  std::size_t ranks_;
  std::size_t anyone_;
  Edges forward_;
  Edges backward_;
  std::vector<bool> is_peeled_;
};

std::vector<int> awaited_by(const Obstacle& obstacle) {
  std::vector<int> ranks = obstacle.absent;
  ranks.insert(ranks.end(), obstacle.queued.begin(), obstacle.queued.end());
  return sorted_set(std::move(ranks));
}

std::string describe_cycle(const std::vector<const Obstacle*>& cycle) {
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

Explanation deadlock(const Inquiry& inquiry, bool only_calls) {
  const Cycles cycles(inquiry, only_calls);
  const std::vector<const Obstacle*> obstacles = cycles.obstacles();
  if (obstacles.empty()) return std::nullopt;
  // Only a rank that is itself waited for has a say. The others just came to the same call.
  std::vector<bool> is_awaited(inquiry.standstill.states.size(),
                               std::ranges::any_of(obstacles, &Obstacle::is_open_ended));
  for (const Obstacle* const obstacle : obstacles) {
    for (const int rank : awaited_by(*obstacle)) is_awaited[static_cast<std::size_t>(rank)] = true;
  }
  std::vector<std::vector<int>> sides;
  for (const Obstacle* const obstacle : obstacles) {
    std::erase_if(sides.emplace_back(obstacle->waiters),
                  [&](int rank) { return !is_awaited[static_cast<std::size_t>(rank)]; });
  }
  const std::vector<const Obstacle*> cycle = cycles.one();
  Finding finding{.kind = "deadlock",
                  .message = describe_cycle(cycle),
                  .culprits = sides.size() == 1 ? sides.front() : outvoted(sides)};
  if (std::ranges::count(cycle, Obstacle::Kind::transfer, &Obstacle::kind) == std::ssize(cycle))
    finding.help =
        "check the peers; then batch each rank's sends and receives, or let one side receive first";
  if (std::ranges::any_of(cycle, &Obstacle::is_open_ended))
    finding.help = "check that some rank sets the key, or connects, before it waits itself";
  return finding;
}

}  // namespace

Explanation explain_by_cycle_of_calls(const Inquiry& inquiry) { return deadlock(inquiry, true); }

Explanation explain_by_any_cycle(const Inquiry& inquiry) { return deadlock(inquiry, false); }

}  // namespace ranksim::harness
