#include <iostream>
#include <ranksim/gtest.hpp>

// Tests that fail on purpose, for test_binary_test.cpp. It finds a line by the comment on it.
namespace {

using namespace std::chrono_literals;

bool is_fixed() { return ranksim::env_flag("FIXED", false); }

void reduce_gradients(ranksim::Rank& self, int count) {
  self.world().all_reduce(self.zeros({count}));  // The mismatch.
}

RANK_TEST(Subject, Mismatches, {.ranks = 4}) {
  self.world().barrier();
  reduce_gradients(self, self.rank() == 2 && !is_fixed() ? 3 : 4);
}

RANK_TEST(Subject, ComesLate, {.ranks = 3, .timeout = 1s}) {
  const int rank = self.rank();
  if (rank == 1) self.compute(1min);  // The checkpoint.
  self.world().barrier();
}

RANK_TEST(Subject, FailsAnExpect, {.ranks = 3}) {
  const int rank = self.rank();
  self.world().barrier();
  EXPECT_NE(rank, 1);  // The expectation.
  self.world().barrier();
}

RANK_TEST(Subject, Aborts, {.ranks = 3}) {
  const int rank = self.rank();
  self.world().barrier();
  if (rank == 2) std::abort();  // The abort.
}

RANK_TEST(Subject, Races, {.ranks = 6}) {
  self.world().barrier();
  if (self.rank() == 0) self.store().add("config", 1);
  self.compute(10ms);
  if (is_fixed()) self.world().barrier();
  EXPECT_TRUE(self.store().check({"config"}));
}

TEST(Subject, FailsInItsSecondRun) {
  const ranksim::Report first = ranksim::run_test({}, [](ranksim::Rank&) {});
  ranksim::run_test({}, [&](ranksim::Rank&) { ADD_FAILURE() << "after seed " << first.seed; });
}

RANK_TEST(Subject, Warns, {.faults = {ranksim::Fault::crash(1).during_call(9)}}) {
  self.world().barrier();
}

TEST(Subject, Passes) {
  int open_runs = 0;
  ranksim::run_test({.ranks = 1}, [&](ranksim::Rank&) { ++open_runs; });
  const ranksim::Report pinned = ranksim::run_test({.seed = 7}, [](ranksim::Rank&) {});
  std::cout << "saw " << open_runs << " run, and seed " << pinned.seed << "\n";
}

class Shapes : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Of, Shapes, ::testing::Values(1));
RANK_TEST_P(Shapes, Differ) { reduce_gradients(self, GetParam() + self.rank()); }

}  // namespace
