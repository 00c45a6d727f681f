#include <cmath>

#include "tests/conformance/sweep.hpp"

// Float sums depend on their order, so matching a plain model of NCCL's ring bit for bit shows that
// the order is NCCL's.
namespace ranksim::tests {
namespace {

class RingOrder : public Sweep {
 protected:
  static float input(int rank, int index) {
    Random random(static_cast<std::uint64_t>(index), static_cast<std::uint64_t>(rank));
    return static_cast<float>(
        std::ldexp(random.uniform() - 0.5, static_cast<int>(random.below(8))));
  }

  static Tensor inputs(int count) {
    Floats values;
    for (int index = 0; index < count; ++index) values.push_back(input(this_rank().rank(), index));
    return this_rank().tensor(values, {count});
  }

  /// A left fold from the rank after `last`, with a fused multiply-add at each hop.
  static float fold_ending_at(int last, int index, float factor = 1) {
    const int ranks = this_rank().size();
    float partial = input((last + 1) % ranks, index) * factor;
    for (int hop = 2; hop <= ranks; ++hop)
      partial = std::fma(input((last + hop) % ranks, index), factor, partial);
    return partial;
  }

  /// Chunks are 2 MiB while each rank gets a full one, and then an equal share rounded up to 16
  /// bytes.
  static int owner_in_all_reduce(int index, int count) {
    constexpr int full_chunk = 524'288;
    const int ranks = this_rank().size();
    const int loop_begin = index / (ranks * full_chunk) * (ranks * full_chunk);
    const int remaining = count - loop_begin;
    const int chunk = remaining >= ranks * full_chunk
                          ? full_chunk
                          : (((remaining + ranks - 1) / ranks) + 3) / 4 * 4;
    return (index - loop_begin) / chunk;
  }

  /// Checks the last few hundred elements, and a sample of those before.
  static void expect_elements(const Tensor& tensor, const std::function<float(int)>& expected) {
    const Floats actual = floats_of(tensor);
    const auto count = static_cast<int>(actual.size());
    for (int index = 0; index < count; index += index < count - 1000 ? 499 : 1) {
      ASSERT_EQ(actual[static_cast<std::size_t>(index)], expected(index))
          << "element " << index << " of " << count;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, RingOrder,
                         ::testing::Values(World{3, Algorithm::ring}, World{5, Algorithm::ring}),
                         ::testing::PrintToStringParamName());

RANK_TEST_P(RingOrder, AllReduceFollowsTheChunkRule, GetParam().options()) {
  const int beyond_one_loop = (3 * 524'288) + 50;
  for (const int count : {1, 4, 5, 13, 21, 100, 1001, self.size() == 3 ? beyond_one_loop : 4099}) {
    const Tensor tensor = inputs(count);
    self.world().all_reduce(tensor);
    expect_elements(tensor, [&](int index) {
      return fold_ending_at(owner_in_all_reduce(index, count), index);
    });
  }
}

RANK_TEST_P(RingOrder, AnAverageIsFusedAtEachHop, GetParam().options()) {
  const Tensor tensor = inputs(100);
  self.world().all_reduce(tensor, ReduceOp::avg);
  const auto factor = static_cast<float>(1.0 / self.size());
  expect_elements(tensor, [&](int index) {
    return fold_ending_at(owner_in_all_reduce(index, 100), index, factor);
  });
}

RANK_TEST_P(RingOrder, ReduceScatterEndsEachBlockAtItsRank, GetParam().options()) {
  for (const int block : {40, self.size() == 3 ? 524'288 + 40 : 1}) {
    const Tensor output = self.zeros({block});
    self.world().reduce_scatter(output, inputs(block * self.size()));
    expect_elements(output, [&](int index) {
      return fold_ending_at(self.rank(), (self.rank() * block) + index);
    });
  }
}

RANK_TEST_P(RingOrder, ReduceEndsAtTheRoot, GetParam().options()) {
  const int root = self.size() / 2;
  const Tensor tensor = inputs(100);
  self.world().reduce(tensor, root);
  expect_elements(tensor, [&](int index) {
    return self.rank() == root ? fold_ending_at(root, index) : input(self.rank(), index);
  });
}

}  // namespace
}  // namespace ranksim::tests
