#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace ranksim::harness {

/// A directed graph, for its cycles. Each method takes time linear in its size.
class Digraph {
 public:
  explicit Digraph(std::size_t vertices) : forward_(vertices), backward_(vertices) {}

  void connect(std::size_t from, std::size_t to);

  /// For each vertex, whether it leads to a cycle and a cycle leads to it, if `cut` were not there.
  std::vector<bool> tangled(std::optional<std::size_t> cut = std::nullopt) const;
  /// A shortest one through some vertex that lies on one, in order. Empty if there is none.
  std::vector<std::size_t> short_cycle() const;

 private:
  using Edges = std::vector<std::vector<std::size_t>>;

  /// In order, from `start`, which must lie on one.
  std::vector<std::size_t> shortest_cycle_through(std::size_t start) const;

  Edges forward_;
  Edges backward_;
};

}  // namespace ranksim::harness
