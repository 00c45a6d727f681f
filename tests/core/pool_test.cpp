#include "core/support/pool.hpp"

#include <cstring>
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
    // Each byte equals the one after it.
    ASSERT_TRUE(block.empty() ||
                (block[0] == static_cast<unsigned char>(index) &&
                 std::memcmp(block.data(), block.data() + 1, block.size() - 1) == 0));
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
    std::memset(blocks[index].data(), static_cast<int>(index), size);
  }
  for (std::size_t index = 0; index < blocks.size(); ++index) release(index);
}

}  // namespace
}  // namespace ranksim::tests
