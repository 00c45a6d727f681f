#include "core/algorithms/assignment.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "core/support/assert.hpp"

namespace ranksim::detail {
namespace {

constexpr std::size_t word_bytes = sizeof(int);
/// A longer list is shared, where it can be.
constexpr std::size_t blocks_sent_max = 4;

/// `Record` is made of ints.
template <class Record>
void put(std::vector<int>& wire, const Record& record) {
  const std::size_t end = wire.size();
  wire.resize(end + (sizeof record / word_bytes));
  std::memcpy(&wire[end], &record, sizeof record);
}

template <class Record>
std::vector<Record> take(std::span<const int>& wire, std::size_t count) {
  const std::size_t words = count * sizeof(Record) / word_bytes;
  RANKSIM_ASSERT(count > 0 && words <= wire.size());
  std::vector<Record> records(count);
  std::memcpy(static_cast<void*>(records.data()), wire.data(), count * sizeof(Record));
  wire = wire.subspan(words);
  return records;
}

}  // namespace

void Assignment::decide(std::span<const SplitWish> wishes, const Members& parent,
                        int ranks_per_host) {
  std::map<int, std::vector<std::size_t>> ranks_by_color;
  for (std::size_t rank = 0; rank < wishes.size(); ++rank) {
    if (wishes[rank].has_color != 0) ranks_by_color[wishes[rank].color].push_back(rank);
  }

  RANKSIM_ASSERT(std::ssize(wishes) == parent.size());
  placements_.resize(wishes.size());
  for (auto& [color, ranks] : ranks_by_color) {
    std::ranges::sort(ranks, {},
                      [&](std::size_t rank) { return std::pair(wishes[rank].key, rank); });
    std::vector<int> world_ranks;
    for (const std::size_t rank : ranks) world_ranks.push_back(parent[static_cast<int>(rank)]);
    const std::vector<TreeLinks> tree = plan_tree(world_ranks, ranks_per_host);
    RANKSIM_ASSERT(tree.size() == ranks.size());
    for (std::size_t index = 0; index < ranks.size(); ++index) {
      placements_[ranks[index]] = {.group = static_cast<int>(groups_.size()),
                                   .rank = static_cast<int>(index),
                                   .tree = tree[index]};
    }
    Group& group = groups_.emplace_back(Group{Members::compress(world_ranks)});
    if (shared_ != nullptr && group.members.blocks().size() > blocks_sent_max)
      group.shared_index = shared_->add(group.members);
  }
}

std::vector<int> Assignment::encode(std::size_t first, std::size_t count) const {
  RANKSIM_ASSERT(first + count <= placements_.size());
  std::vector<int> wire;
  std::map<int, int> new_index;
  std::vector<const Group*> used;
  for (Placement placement : std::span(placements_).subspan(first, count)) {
    if (placement.group != no_group) {
      const auto [entry, is_new] =
          new_index.try_emplace(placement.group, static_cast<int>(used.size()));
      if (is_new) used.push_back(&groups_[static_cast<std::size_t>(placement.group)]);
      placement.group = entry->second;
    }
    put(wire, placement);
  }
  // Each is a count of blocks and those blocks, or a count of 0 and a shared index.
  for (const Group* group : used) {
    if (group->shared_index) {
      put(wire, std::array{0, *group->shared_index});
      continue;
    }
    wire.push_back(static_cast<int>(group->members.blocks().size()));
    for (const Members::Block& block : group->members.blocks()) put(wire, block);
  }
  return wire;
}

void Assignment::decode(std::span<const int> wire, std::size_t count) {
  placements_ = take<Placement>(wire, count);
  while (!wire.empty()) {
    const auto blocks = static_cast<std::size_t>(take<int>(wire, 1)[0]);
    if (blocks > 0) {
      groups_.push_back({Members(take<Members::Block>(wire, blocks))});
    } else {
      const int index = take<int>(wire, 1)[0];
      RANKSIM_ASSERT(shared_ != nullptr);
      groups_.push_back({shared_->at(index), index});
    }
  }
}

std::optional<GroupLayout> Assignment::layout_of(std::size_t place) const {
  const Placement& placement = placements_.at(place);
  if (placement.group == no_group) return std::nullopt;
  return GroupLayout{.rank = placement.rank,
                     .members = groups_.at(static_cast<std::size_t>(placement.group)).members,
                     .tree = placement.tree};
}

}  // namespace ranksim::detail
