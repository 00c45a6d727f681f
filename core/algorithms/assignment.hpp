#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/model/call.hpp"
#include "core/model/group_layout.hpp"
#include "core/model/shared_members.hpp"

namespace ranksim::detail {

/// What one rank asks of a split.
struct SplitWish {
  static SplitWish of(const Call& call) {
    return {call.color ? 1 : 0, call.color.value_or(0), call.key};
  }

  int has_color;
  int color;
  int key;
};

/// The outcome of a split for a run of the parent's ranks. It holds the members of each new group
/// once, however many of the run are in it.
class Assignment {
 public:
  /// As it travels, without the members of the groups.
  static constexpr std::size_t bytes_per_rank = (2 * sizeof(int)) + sizeof(TreeLinks);

  /// `shared` is null unless the ranks share a process.
  explicit Assignment(SharedMembers* shared) : shared_(shared) {}

  /// For all of the parent's ranks.
  void decide(std::span<const SplitWish> wishes, const Members& parent, int ranks_per_host);

  /// For `count` of these ranks, from the `first`, as it travels.
  std::vector<int> encode(std::size_t first, std::size_t count) const;
  void decode(std::span<const int> wire, std::size_t count);

  /// The new group of one of these ranks, without its id.
  std::optional<GroupLayout> layout_of(std::size_t place) const;

 private:
  static constexpr int no_group = -1;

  struct Placement {
    int group = no_group;  // An index into `groups_`.
    int rank = 0;
    TreeLinks tree{};
  };

  static_assert(sizeof(Placement) == bytes_per_rank);

  struct Group {
    Members members;
    /// Where a long list is in the shared table. It travels as that.
    std::optional<int> shared_index{};
  };

  SharedMembers* shared_;
  std::vector<Placement> placements_;
  std::vector<Group> groups_;
};

}  // namespace ranksim::detail
