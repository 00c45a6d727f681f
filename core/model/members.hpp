#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace ranksim::detail {

/// The world ranks of a group's members, by group rank. They are kept as ranges, because a list on
/// every rank would cost O(ranks²). A slice of a device mesh takes one Block, or a few. Copies
/// share them.
class Members {
 public:
  /// `repeats` runs, `repeat_stride` apart, each of `count` ranks that are `stride` apart.
  struct Block {
    friend auto operator<=>(const Block&, const Block&) = default;

    int first;
    int count;
    int stride;
    int repeats;
    int repeat_stride;
  };

  Members() = default;
  explicit Members(std::vector<Block> blocks);
  static Members all(int size);
  static Members compress(std::span<const int> world_ranks);

  int size() const { return ranges_ ? ranges_->ends.back() : 0; }
  int operator[](int group_rank) const;
  std::vector<int> expand() const;
  const std::vector<Block>& blocks() const { return ranges_->blocks; }
  std::uint64_t hash() const { return ranges_->hash; }

  /// A hash that is equal for groups that differ only by a number of whole hosts.
  std::uint64_t shape(int ranks_per_host) const;

 private:
  struct Ranges {
    std::vector<Block> blocks;
    std::vector<int> ends;  // The group rank after each block's last.
    std::uint64_t hash;
  };

  std::shared_ptr<const Ranges> ranges_;
};

}  // namespace ranksim::detail
