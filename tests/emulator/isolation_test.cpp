#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

const RankLocal<int> counter(100);

TEST(RankLocal, EachRankOfEachRunHasItsOwnValue) {
  for (int repeat = 0; repeat < 2; ++repeat) {
    run_test({.ranks = 3}, [](Rank& self) {
      *counter += self.rank();
      self.world().barrier();
      EXPECT_EQ(counter.get(), 100 + self.rank());
    });
  }
  EXPECT_ERROR(counter.get(), UsageError, "no rank is running");
}

TEST(RankLocal, AValueIsDestroyedAsItsRankAndBeforeThoseThatItUses) {
  struct Farewell {
    Farewell() { ++*counter; }
    Farewell(const Farewell&) = delete;
    Farewell& operator=(const Farewell&) = delete;
    ~Farewell() {
      const Tensor total = this_rank().full({}, *counter);
      this_rank().world().all_reduce(total);
      this_rank().output("total", total);
    }
  };
  const RankLocal<Farewell> farewell;

  const Report report = run({}, [&](Rank&) { farewell.get(); });

  EXPECT_EQ(report.output(1, "total").to_vector<int>(), Ints{202});
}

TEST(Isolation, AnotherRanksHandlesAreRefused) {
  ProcessGroup shared_group;
  Tensor shared_tensor;
  run_test({.expect = Expectation{"usage", Ints{1}}}, [&](Rank& self) {
    if (self.rank() == 0) {
      shared_group = self.world();
      shared_tensor = self.zeros({1});
    }
    self.world().barrier();
    if (self.rank() == 1) {
      EXPECT_ERROR(shared_group.barrier(), UsageError, "this one belongs to another rank");
      EXPECT_ERROR(self.world().all_reduce(shared_tensor), UsageError, "keep it in a RankLocal");
    }
    self.world().barrier();
  });
}

TEST(Isolation, OnlyTheTensorsOfARankThatReturnedOutliveTheRun) {
  std::array<Tensor, 2> tensors;
  ProcessGroup group;
  run({.timeout = no_timeout}, [&](Rank& self) {
    tensors.at(static_cast<std::size_t>(self.rank())) = self.full({2}, 7);
    group = self.world();
    if (self.rank() == 1) self.store().get("never");
  });

  EXPECT_EQ(ints_of(tensors[0].add(1)), (Ints{8, 8}));
  EXPECT_ERROR(ints_of(tensors[1]), UsageError, "was freed when its rank was stopped");
  EXPECT_TRUE(has_only(run({.ranks = 1}, [&](Rank&) { tensors[0].fill(0); }), "usage", {0}));
  EXPECT_ERROR(group.size(), UsageError, "has outlived its rank");
}

RANK_TEST(Isolation, RunsDoNotNest, {.expect = Expectation{"usage"}}) {
  EXPECT_ERROR(run({}, [](Rank&) {}), UsageError, "runs do not nest");
}

}  // namespace
}  // namespace ranksim::tests
