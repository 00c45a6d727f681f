// Who is blamed where the first symptom is on an innocent rank.
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

TEST(Blame, IsNotForWrappingTheErrorThatAnotherRankCaused) {
  const Program program = [](Rank& self) {
    if (self.rank() == 1) throw std::runtime_error("out of memory");
    try {
      self.world().barrier();
    } catch (const CommError&) {
      throw std::runtime_error("training failed");
    }
  };

  EXPECT_TRUE(contains(expect_only({.ranks = 4}, program, "exception", {1}),
                       "]: rank 1: std::runtime_error: out of memory"));
}

TEST(Blame, ForACallInAHandlerShowsTheExceptionThatItHides) {
  const Program program = [](Rank& self) {
    try {
      if (self.rank() == 1) throw std::runtime_error("out of memory");
      self.world().all_reduce(self.zeros({1}));
    } catch (const std::runtime_error&) {
      self.world().barrier();
      throw;
    }
  };

  EXPECT_TRUE(contains(expect_only({.ranks = 4}, program, "mismatch", {1}),
                       "rank 1 made its call while handling std::runtime_error: out of memory"));
}

TEST(Blame, IsForTheRankThatUsesTheWrongGroup) {
  const Program program = [](Rank& self) {
    const ProcessGroup half = self.world().split(self.rank() % 2, 0).value_or(self.world());
    (self.rank() == 1 ? self.world() : half).barrier();
  };
  const std::string text = expect_only({.ranks = 8}, program, "unmatched_call", {1});

  EXPECT_TRUE(contains(text, "]: rank 1 waits in barrier #2 on world, but ranks 0, 2, 4, 6 ended"));
  EXPECT_TRUE(contains(text, "returned after barrier #1 on the group of ranks 0, 2, 4, 6"));
}

TEST(Blame, CoversEveryGroupThatHasTheSameMismatch) {
  const Program program = [](Rank& self) {
    const ProcessGroup four = self.world().split(self.rank() / 4, 0).value_or(self.world());
    four.all_reduce(self.zeros({self.rank() % 4 == 3 ? 3 : 4}));
  };
  expect_only({.ranks = 12}, program, "mismatch", {3, 7, 11});
}

TEST(Blame, ForAnExceptionDoesNotCoverAnUnrelatedHang) {
  const Report report = run({.ranks = 4}, [](Rank& self) {
    if (self.rank() == 0) throw std::runtime_error("unrelated");
    if (self.rank() == 2) self.compute(1s), self.world().recv(self.zeros({1}), 3);
  });

  ASSERT_EQ(report.findings.size(), 2);
  EXPECT_EQ(report.findings[1].culprits, (Ints{2, 3}));
}

TEST(Blame, TellsTwoGroupsOfTheSameRanksApart) {
  const Program program = [](Rank& self) {
    const ProcessGroup first = self.world().subgroup({0, 1, 2});
    const ProcessGroup second = self.world().subgroup({0, 1, 2});
    (self.rank() == 2 ? second : first).barrier();
  };

  EXPECT_TRUE(contains(expect_only({.ranks = 3}, program, "deadlock", {2}),
                       "rank 2 waits in barrier #1 on group no. 2 of ranks 0-2"));
}

TEST(Blame, ForAStoreBarrierThatIsTooLargeGivesItsCount) {
  const Program program = [](Rank& self) { self.store().barrier("start", 3); };

  EXPECT_TRUE(contains(expect_only({}, program, "deadlock", {0, 1}),
                       "'start' is for 3, and its counter is '2'"));
}

}  // namespace
}  // namespace ranksim::tests
