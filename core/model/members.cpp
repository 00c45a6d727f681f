#include "core/model/members.hpp"

#include <algorithm>

#include "core/support/assert.hpp"
#include "core/support/hash.hpp"

namespace ranksim::detail {
namespace {

/// Whether `run` is the next repeat of `block`.
bool continues(const Members::Block& block, const Members::Block& run) {
  return run.count == block.count && run.stride == block.stride &&
         (block.repeats == 1 || run.first == block.first + (block.repeats * block.repeat_stride));
}

}  // namespace

Members::Members(std::vector<Block> blocks) {
  RANKSIM_ASSERT(!blocks.empty());
  std::vector<int> ends;
  ends.reserve(blocks.size());
  int end = 0;
  for (const Block& block : blocks) ends.push_back(end += block.count * block.repeats);
  const std::uint64_t hash = hash_bytes(std::as_bytes(std::span(blocks)));
  ranges_ = std::make_shared<const Ranges>(Ranges{std::move(blocks), std::move(ends), hash});
}

Members Members::all(int size) {
  // Each emulated rank asks for the same.
  thread_local Members last;
  if (last.size() != size) last = Members({{0, size, 1, 1, 0}});
  return last;
}

Members Members::compress(std::span<const int> world_ranks) {
  std::vector<Block> blocks;
  while (!world_ranks.empty()) {
    const int stride = world_ranks.size() > 1 ? world_ranks[1] - world_ranks[0] : 1;
    std::size_t count = 1;
    while (count < world_ranks.size() && world_ranks[count] - world_ranks[count - 1] == stride) {
      ++count;
    }
    const Block run{world_ranks[0], static_cast<int>(count), stride, 1, 0};
    world_ranks = world_ranks.subspan(count);

    if (blocks.empty() || !continues(blocks.back(), run)) {
      blocks.push_back(run);
    } else if (Block& block = blocks.back(); block.repeats++ == 1) {
      block.repeat_stride = run.first - block.first;
    }
  }
  return Members(std::move(blocks));
}

int Members::operator[](int group_rank) const {
  RANKSIM_ASSERT(group_rank >= 0 && group_rank < size());
  const auto& [blocks, ends, hash] = *ranges_;
  const auto index =
      static_cast<std::size_t>(std::ranges::upper_bound(ends, group_rank) - ends.begin());
  const Block& block = blocks[index];
  const int offset = group_rank - (index == 0 ? 0 : ends[index - 1]);
  return block.first + (offset / block.count * block.repeat_stride) +
         (offset % block.count * block.stride);
}

std::uint64_t Members::shape(int ranks_per_host) const {
  const int base = blocks().front().first / ranks_per_host * ranks_per_host;
  std::uint64_t shape = 0;
  for (const auto& [first, count, stride, repeats, repeat_stride] : blocks())
    shape = hash_fields(shape, first - base, count, stride, repeats, repeat_stride);
  return shape;
}

std::vector<int> Members::expand() const {
  std::vector<int> world_ranks;
  world_ranks.reserve(static_cast<std::size_t>(size()));
  for (int group_rank = 0; group_rank < size(); ++group_rank) {
    world_ranks.push_back((*this)[group_rank]);
  }
  return world_ranks;
}

}  // namespace ranksim::detail
