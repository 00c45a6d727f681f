#include "harness/diagnosis/digraph.hpp"

#include <algorithm>
#include <cstdint>

#include "core/support/assert.hpp"

namespace ranksim::harness {

void Digraph::connect(std::size_t from, std::size_t to) {
  RANKSIM_ASSERT(from < forward_.size() && to < forward_.size());
  forward_[from].push_back(to);
  backward_[to].push_back(from);
}

std::vector<bool> Digraph::tangled(std::optional<std::size_t> cut) const {
  std::vector<bool> is_left(forward_.size(), true);
  if (cut) is_left[*cut] = false;
  const auto peel = [&](const Edges& edges, const Edges& reverse_edges) {
    std::vector<std::size_t> remaining(edges.size());
    std::vector<std::size_t> loose;
    for (std::size_t vertex = 0; vertex < edges.size(); ++vertex) {
      for (const std::size_t next : edges[vertex]) remaining[vertex] += is_left[next] ? 1U : 0U;
      if (is_left[vertex] && remaining[vertex] == 0) loose.push_back(vertex);
    }
    while (!loose.empty()) {
      const std::size_t vertex = loose.back();
      loose.pop_back();
      is_left[vertex] = false;
      for (const std::size_t previous : reverse_edges[vertex]) {
        if (is_left[previous] && --remaining[previous] == 0) loose.push_back(previous);
      }
    }
  };
  peel(forward_, backward_);
  peel(backward_, forward_);
  return is_left;
}

std::vector<std::size_t> Digraph::short_cycle() const {
  const std::vector<bool> is_left = tangled();
  auto vertex = static_cast<std::size_t>(std::ranges::find(is_left, true) - is_left.begin());
  if (vertex == is_left.size()) return {};
  for (std::vector<bool> is_seen(is_left.size()); !is_seen[vertex];) {
    is_seen[vertex] = true;
    vertex = *std::ranges::find_if(forward_[vertex], [&](auto next) { return is_left[next]; });
  }
  return shortest_cycle_through(vertex);
}

std::vector<std::size_t> Digraph::shortest_cycle_through(std::size_t start) const {
  constexpr std::size_t unreached = SIZE_MAX;
  std::vector<std::size_t> came_from(forward_.size(), unreached);
  std::vector<std::size_t> queue{start};
  for (std::size_t next = 0; came_from[start] == unreached; ++next) {
    RANKSIM_ASSERT(next < queue.size());
    const std::size_t from = queue[next];
    for (const std::size_t to : forward_[from]) {
      if (came_from[to] != unreached) continue;
      came_from[to] = from;
      queue.push_back(to);
    }
  }
  std::vector<std::size_t> cycle{came_from[start]};
  while (cycle.back() != start) cycle.push_back(came_from[cycle.back()]);
  std::ranges::reverse(cycle);
  return cycle;
}

}  // namespace ranksim::harness
