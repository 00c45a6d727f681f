// The checks are spared calls that are like the first of their pairing, and must miss nothing.
#include <cmath>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

constexpr int ranks = 6;

struct Arguments {
  Tensor tensor;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
};

/// The ranks come in their order, all from one line, and one has changed its arguments.
Report run_with_an_odd_rank(int odd, const std::function<void(Arguments&)>& change) {
  return run({.ranks = ranks}, [&](Rank& self) {
    Arguments arguments{self.zeros({8}).fill(1)};
    if (self.rank() == odd) change(arguments);
    self.compute(self.rank() * 1ms);
    self.world().reduce(arguments.tensor, arguments.root, arguments.op);
  });
}

TEST(Echoes, VoteInAMismatchWhereverTheOddRankComes) {
  const std::vector<std::function<void(Arguments&)>> changes{
      [](Arguments& own) { own.tensor = random_tensor({7}, 0, DType::float32); },
      [](Arguments& own) { own.tensor = own.tensor.to(DType::int32); },
      [](Arguments& own) { own.op = ReduceOp::max; }, [](Arguments& own) { own.root = 1; }};
  for (const int odd : counting(ranks)) {
    for (const auto& change : changes) {
      const Report report = run_with_an_odd_rank(odd, change);

      ASSERT_TRUE(has_only(report, "mismatch", {odd}));
      EXPECT_EQ(report.findings.front().victims.size(), ranks - 1U);
    }
  }
}

TEST(Echoes, DoNotHideALabelThatComesAfterThem) {
  const Report report = run({.ranks = ranks}, [](Rank& self) {
    Tensor tensor = self.zeros({8});
    if (self.rank() >= 3) tensor.set_label(self.rank() == 4 ? "bias" : "weight");
    self.compute(self.rank() * 1ms);
    self.world().all_reduce(tensor);
  });
  EXPECT_TRUE(has_only(report, "pairing", {4}));
}

TEST(Echoes, HaveTheirValuesJudged) {
  for (const int odd : counting(ranks)) {
    EXPECT_TRUE(has_only(run_with_an_odd_rank(odd, [](Arguments& own) { own.tensor.fill(NAN); }),
                         "non_finite", {odd}));
  }
  const Report report = run({.ranks = ranks}, [](Rank& self) {
    self.compute(self.rank() * 1ms);
    self.world().all_reduce(self.zeros({8}).fill(self.rank() < 4 ? 1 : 3e38));
  });
  EXPECT_TRUE(has_only(report, "overflow", {}));
}

}  // namespace
}  // namespace ranksim::tests
