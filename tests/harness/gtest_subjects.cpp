#include <iostream>
#include <ranksim/gtest.hpp>

// Tests that fail on purpose. gtest_glue_test.cpp runs them, and reads what they print.
namespace {

RANK_TEST(Subject, FailsOnTwoRanks, {.ranks = 4}) {
  self.world().barrier();
  EXPECT_TRUE(self.rank() % 2 == 0);
}

RANK_TEST(Subject, AssertsBeforeABarrier, {.ranks = 3}) {
  ASSERT_NE(self.rank(), 1);
  self.world().barrier();
}

void meet_and_assert(ranksim::Rank& self) {
  self.world().barrier();
  ASSERT_NE(self.rank(), 2);
  self.compute(std::chrono::seconds(4 - self.rank()));
}

RANK_TEST(Subject, BlocksInsideAssertNoFatalFailure, {.ranks = 4}) {
  ASSERT_NO_FATAL_FAILURE(meet_and_assert(self));
  std::cout << "rank " << self.rank() << " went on\n";
}

RANK_TEST(Subject, Hangs) { self.world().recv(self.zeros({1}), 1 - self.rank()); }

RANK_TEST(Subject, MissesItsExpectation, {.expect = ranksim::Expectation{"deadlock"}}) {}

RANK_TEST(Subject, SkipsOnOneRank) {
  if (self.rank() == 0) GTEST_SKIP() << "not today";
  self.world().barrier();
}

TEST(Subject, FailsOutsideTheRun) {
  ranksim::run_test({}, [](ranksim::Rank& self) { self.world().barrier(); });
  ADD_FAILURE() << "after the run";
}

TEST(Subject, PrintsItsSettings) {
  const auto idle = [](ranksim::Rank&) {};
  const ranksim::Report open = ranksim::run_test({}, idle);
  const ranksim::Report pinned = ranksim::run_test({.seed = 1}, idle);
  std::cout << open.ranks << " ranks, seeds " << open.seed << " and " << pinned.seed << "\n";
}

RANK_TEST(Subject, SkipsWhileAnotherRankThrows) {
  if (self.rank() == 0) GTEST_SKIP() << "not today";
  throw std::runtime_error("the real bug");
}

RANK_TEST(Subject, FailsACheckAfterItsExpectedFinding,
          {.expect = ranksim::Expectation{"divergence"}}) {
  self.expect_replicated(self.world(), self.full({1}, self.rank()));
  self.world().barrier();
  ADD_FAILURE() << "the real bug";
}

class MeetingFixture : public ::testing::Test {
 protected:
  void TearDown() override { ranksim::this_rank().world().barrier(); }
};

RANK_TEST_F(MeetingFixture, ThrowsBeforeItsTearDown) {
  if (self.rank() == 1) throw std::runtime_error("the real bug");
  self.world().all_reduce(self.zeros({1}));
}

RANK_TEST_F(MeetingFixture, AsksForItsOwnFailures, {.ranks = 3}) {
  [&] { ASSERT_NE(self.rank(), 2); }();
  self.world().barrier();
  if (HasFatalFailure()) std::cout << "rank " << self.rank() << " knows\n";
}

class BrokenFixture : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(ranksim::this_rank().rank(), 0); }
  void TearDown() override {
    std::cout << "rank " << ranksim::this_rank().rank() << " tore down\n";
  }
};

RANK_TEST_F(BrokenFixture, Body) { std::cout << "rank " << self.rank() << " ran\n"; }

RANK_TEST(Subject, SkipsWhileTwoRanksDeadlock, {.ranks = 3}) {
  if (self.rank() == 2) GTEST_SKIP();
  self.world().recv(self.zeros({1}), 1 - self.rank());
}

RANK_TEST(Subject, NeedsTheEmulator,
          {.faults = {ranksim::Fault::partition({1}).lasting(std::chrono::seconds(1))}}) {
  self.world().barrier();
}

TEST(Subject, NeverLooksAtItsReport) {
  ranksim::run({.backend = ranksim::Backend::tcp},
               [](ranksim::Rank& self) { EXPECT_EQ(self.rank(), 0); });
}

}  // namespace
