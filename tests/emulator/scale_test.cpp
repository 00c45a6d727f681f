#include <algorithm>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

float sum_of_bfloat16_ones(Algorithm algorithm) {
  const Report report = run({.ranks = 512, .algorithm = algorithm}, [](Rank& self) {
    const Tensor ones = self.full({20}, 1, DType::bfloat16);
    self.world().all_reduce(ones);
    self.expect_replicated(self.world(), ones);
    self.output("sum", ones);
  });
  EXPECT_TRUE(report.passed()) << report.to_text();
  const Floats sums = report.output(511, "sum").to_vector<float>();
  EXPECT_EQ(sums, Floats(20, sums[0]));
  return sums[0];
}

TEST(Scale, Bfloat16OnesOver512RanksStickAt256InARingButNotInATree) {
  EXPECT_EQ(sum_of_bfloat16_ones(Algorithm::ring), 256);
  EXPECT_EQ(sum_of_bfloat16_ones(Algorithm::tree), 512);
}

RANK_TEST(TreeOrder, EachRankAddsItsChainAndThenItsHostsChildren,
          {.ranks = 8, .algorithm = Algorithm::tree, .cluster = {.ranks_per_host = 2}}) {
  // Long enough to go in several chunks.
  constexpr std::size_t count = 140'000;
  std::array<Floats, 8> inputs;
  Random random(1);
  for (Floats& input : inputs) {
    input.resize(count);
    for (std::size_t index = 0; index < count; index += 997)
      input[index] = static_cast<float>(random.uniform());
  }
  const Tensor tensor = self.tensor(inputs.at(static_cast<std::size_t>(self.rank())), {count});

  self.world().all_reduce(tensor);

  // Host 0 is the root, host 2 its child, and hosts 1 and 3 the leaves.
  const Floats sums = floats_of(tensor);
  for (std::size_t index = 0; index < count; index += 997) {
    const auto host = [&](std::size_t number) {
      return inputs.at(2 * number)[index] + inputs.at((2 * number) + 1)[index];
    };
    ASSERT_EQ(sums[index], host(0) + ((host(2) + host(1)) + host(3)));
  }
}

TEST(Scale, StartUpAndSplitTakeEventsInProportionToTheRanks) {
  const auto events_per_rank = [](int ranks) {
    const Report report = run({.ranks = ranks}, [](Rank& self) {
      const auto column = self.world().split(self.rank() % 8, -self.rank());
      const Tensor count = self.full({1}, 1);
      column.value_or(self.world()).all_reduce(count);
      if (ints_of(count)[0] != self.size() / 8) self.fail("wrong count");
    });
    EXPECT_TRUE(report.passed()) << report.to_text();
    return static_cast<double>(report.events) / ranks;
  };
  EXPECT_LT(events_per_rank(2048), 1.1 * events_per_rank(128));
}

TEST(Scale, AHangAmongManyRanksFitsAFewLines) {
  const Report report = run({.ranks = 1024}, [](Rank& self) {
    if (self.rank() != 700) self.world().barrier();
  });
  EXPECT_TRUE(has_only(report, "unmatched_call", {700}));
  EXPECT_LE(std::ranges::count(report.to_text(), '\n'), 10) << report.to_text();
}

}  // namespace
}  // namespace ranksim::tests
