#include "core/support/pool.hpp"

#include <algorithm>
#include <span>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using detail::Pool;

TEST(Pool, KeepsLiveBlocksApartAndAligned) {
  const Pool pool;
  Random random(3, 0);
  std::vector<std::span<unsigned char>> blocks(3000);
  const auto release = [&](std::size_t index) {
    const std::span<unsigned char> block = blocks[index];
    ASSERT_EQ(std::ranges::count(block, static_cast<unsigned char>(index)), std::ssize(block));
    if (block.data() != nullptr) Pool::free(block.data(), block.size());
  };
  for (int turn = 0; turn < 9000; ++turn) {
    const std::size_t index = random.below(blocks.size());
    release(index);
    const std::size_t size = random.below(turn % 100 == 0  ? 6 << 20
                                          : turn % 10 == 0 ? 70000
                                                           : 5000);
    blocks[index] = {static_cast<unsigned char*>(Pool::allocate(size)), size};
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(blocks[index].data()) % alignof(std::max_align_t),
              0U);
    std::ranges::fill(blocks[index], static_cast<unsigned char>(index));
  }
  for (std::size_t index = 0; index < blocks.size(); ++index) release(index);
}

}  // namespace
}  // namespace ranksim::tests
