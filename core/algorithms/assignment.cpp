#include "core/algorithms/assignment.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/support/assert.hpp"

namespace ranksim::detail {
namespace {

/// `Record` is a struct of ints.
template <class Record>
void put(std::vector<int>& wire, const Record& record) {
  const std::size_t end = wire.size();
  wire.resize(end + (sizeof record / sizeof(int)));
  std::memcpy(&wire[end], &record, sizeof record);
}

template <class Record>
std::vector<Record> take(std::span<const int>& wire, std::size_t count) {
  const std::size_t words = count * (sizeof(Record) / sizeof(int));
  RANKSIM_ASSERT(count > 0 && words <= wire.size());
  std::vector<Record> records(count);
  std::memcpy(static_cast<void*>(records.data()), wire.data(), count * sizeof(Record));
  wire = wire.subspan(words);
  return records;
}

}  // namespace

Assignment Assignment::decide(std::span<const SplitWish> wishes, const Members& parent,
                              int ranks_per_host) {
  std::map<int, std::vector<std::size_t>> ranks_by_color;
  for (std::size_t rank = 0; rank < wishes.size(); ++rank) {
    if (wishes[rank].has_color != 0) ranks_by_color[wishes[rank].color].push_back(rank);
  }

  Assignment assignment;
  assignment.placements_.resize(wishes.size());
  for (auto& [color, ranks] : ranks_by_color) {
    std::ranges::sort(ranks, {},
                      [&](std::size_t rank) { return std::pair(wishes[rank].key, rank); });
    std::vector<int> world_ranks;
    for (const std::size_t rank : ranks) world_ranks.push_back(parent[static_cast<int>(rank)]);
    const std::vector<TreeLinks> tree = plan_tree(world_ranks, ranks_per_host);
    for (std::size_t index = 0; index < ranks.size(); ++index) {
      assignment.placements_[ranks[index]] = {.group = static_cast<int>(assignment.groups_.size()),
                                              .rank = static_cast<int>(index),
                                              .tree = tree[index]};
    }
    assignment.groups_.push_back(Members::compress(world_ranks));
  }
  return assignment;
}

std::vector<int> Assignment::encode(std::size_t first, std::size_t count) const {
  std::vector<int> wire;
  std::map<int, int> new_index;
  std::vector<const Members*> used;
  for (Placement placement : std::span(placements_).subspan(first, count)) {
    if (placement.group != no_group) {
      const auto [entry, is_new] =
          new_index.try_emplace(placement.group, static_cast<int>(used.size()));
      if (is_new) used.push_back(&groups_[static_cast<std::size_t>(placement.group)]);
      placement.group = entry->second;
    }
    put(wire, placement);
  }
  for (const Members* members : used) {
    wire.push_back(static_cast<int>(members->blocks().size()));
    for (const Members::Block& block : members->blocks()) put(wire, block);
  }
  return wire;
}

Assignment Assignment::decode(std::span<const int> wire, std::size_t count) {
  Assignment assignment;
  assignment.placements_ = take<Placement>(wire, count);
  while (!wire.empty()) {
    const auto blocks = static_cast<std::size_t>(wire.front());
    wire = wire.subspan(1);
    assignment.groups_.emplace_back(take<Members::Block>(wire, blocks));
  }
  return assignment;
}

std::optional<GroupLayout> Assignment::first_layout() const {
  const Placement& placement = placements_.front();
  if (placement.group == no_group) return std::nullopt;
  return GroupLayout{.rank = placement.rank,
                     .members = groups_.at(static_cast<std::size_t>(placement.group)),
                     .tree = placement.tree};
}

}  // namespace ranksim::detail
