#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/model/event.hpp"
#include "core/model/members.hpp"

namespace ranksim::detail {

/// A rank's neighbours in the first of NCCL's two trees, as group ranks. The ranks of a host form
/// a chain, and the first rank of each host is a node of a binary tree rooted at group rank 0.
struct TreeLinks {
  static constexpr int none = -1;

  int parent = none;
  /// In the order in which their partial results are added: the chain first.
  std::array<int, 3> children{none, none, none};
};

inline constexpr GroupId world_id = 0;

/// What one member knows of its group.
struct GroupLayout {
  int size() const { return members.size(); }
  /// The rank `distance` places along the ring, for a distance within one lap either way.
  int along_ring(int distance) const { return (rank + distance + size()) % size(); }

  GroupId id = world_id;  ///< The same on every member.
  int rank = 0;
  Members members{};
  TreeLinks tree{};
};

/// In constant time, since every rank calls it.
GroupLayout world_layout(int rank, int size, int ranks_per_host);

/// The links of every member, by group rank.
std::vector<TreeLinks> plan_tree(std::span<const int> world_ranks, int ranks_per_host);

}  // namespace ranksim::detail
