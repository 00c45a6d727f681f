#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

/// Ten steps that resume from a checkpoint in the store.
void train(Rank& self) {
  const int first = self.store().check({"step"}) ? std::stoi(self.store().get("step")) : 0;
  for (int step = first; step < 10; ++step) {
    summing(1)(self);
    if (self.rank() == 0) self.store().set("step", std::to_string(step + 1));
  }
  self.output("resumed", self.tensor({self.attempt(), first}, {2}));
}

TEST(Restart, RunsAllRanksAgainWithTheExternalStoresKeys) {
  for (const Fault& fault : {Fault::crash(2).during_call(4), Fault::hang(2).during_call(4),
                             Fault::reset(1, 2).during_call(4)}) {
    const Report report =
        expect_none({.ranks = 4, .timeout = 5s, .restarts = 1, .faults = {fault}}, train);

    EXPECT_EQ(report.output(2, "resumed").to_vector<int>(), (Ints{1, 3}));
    EXPECT_EQ(report.outputs.size(), 4);
    ASSERT_EQ(report.restarts.size(), 1);
    EXPECT_EQ(report.restarts[0].faults.at(0).to_string(), fault.to_string());
  }
}

TEST(Restart, LosesTheKeysOfRankZerosStore) {
  const Report report = expect_none({.ranks = 2,
                                     .store = StoreHost::rank0,
                                     .restarts = 1,
                                     .faults = {Fault::crash(1).during_call(4)}},
                                    [](Rank& self) { train(self), self.world().barrier(); });

  EXPECT_EQ(report.output(1, "resumed").to_vector<int>(), (Ints{1, 0}));
}

TEST(Restart, StopsWhenNoneIsLeft) {
  const Fault crash = Fault::crash(1).before_call(2);
  Options options{.ranks = 3, .restarts = 2, .faults = {crash, crash}};
  EXPECT_EQ(expect_none(options, train).output(0, "resumed").to_vector<int>()[0], 2);

  options.faults.push_back(crash);
  EXPECT_TRUE(contains(expect_only(options, train, "rank_lost", {1}),
                       "restarted: after rank_lost: rank 1 crashed"));
}

TEST(Restart, FollowsAnExceptionAndKillsTheRanksThatAreLeftButDoesNotExcuseIt) {
  int finished = 0;
  const Report report = run({.restarts = 3}, [&](Rank& self) {
    if (self.attempt() == 0 && self.rank() == 1) throw std::runtime_error("no such file");
    self.compute(1h);
    ++finished;
  });

  EXPECT_EQ(report.findings.at(0).kind, "exception");
  EXPECT_EQ(finished, 2);
  ASSERT_EQ(report.restarts.size(), 1);
  EXPECT_EQ(report.restarts[0].message, "rank 1: std::runtime_error: no such file");
}

TEST(Restart, ExcusesAnExceptionOnlyAfterAFaultThatSpoilsValues) {
  const Program program = [](Rank& self) {
    self.world().all_reduce(self.zeros({4}));
    if (self.attempt() == 0 && self.rank() == 1) throw std::runtime_error("the sum is wrong");
  };
  Options options{.restarts = 1, .faults = {Fault::slow(0, 2)}, .checks = {.drop = {"non_finite"}}};
  expect_only(options, program, "exception", {1});
  options.faults = {Fault::nan(0)};
  expect_none(options, program);
}

TEST(Restart, FollowsACrashThatNoOtherRankNotices) {
  const Report report = expect_none({.restarts = 1, .faults = {Fault::crash(1).at(1s)}},
                                    [](Rank& self) { self.compute(2s * self.rank()); });

  EXPECT_EQ(report.restarts.at(0).kind, "rank_lost");
}

TEST(Restart, DoesNotExcuseABugOfAnEarlierAttemptNorRepeatIt) {
  const Program program = [](Rank& self) {
    self.world().all_reduce(self.zeros({self.attempt() < 2 && self.rank() == 1 ? 2 : 1}));
  };
  expect_only({.ranks = 3, .restarts = 2}, program, "mismatch", {1});
}

TEST(Restart, DoesNotMendAHostUntilItHeals) {
  Options options{.ranks = 2, .timeout = 5s, .cluster = {.ranks_per_host = 1}, .restarts = 2};
  options.faults = {Fault::host_down(1).during_call(3)};
  expect_only(options, train, "rank_lost", {1});

  options.faults = {options.faults[0].lasting(14s)};
  EXPECT_EQ(expect_none(options, train).restarts.size(), 2);
}

TEST(Restart, GivesEachProcessFreshRankLocals) {
  const RankLocal<int> runs;
  const Report report =
      run_test({.restarts = 1, .faults = {Fault::crash(0).before_call(1)}}, [&](Rank& self) {
        EXPECT_EQ(++*runs, 1);
        self.world().barrier();
      });

  EXPECT_EQ(report.restarts.size(), 1);
}

TEST(Restart, KeepsAFaultThatFallsBetweenTwoAttemptsForTheSecond) {
  const Report report = expect_none(
      {.restarts = 1, .faults = {Fault::crash(0).at(1s), Fault::slow(1, 10).at(1500ms)}},
      [](Rank& self) { self.compute(2s); });

  EXPECT_GT(report.virtual_time, 22s);
}

}  // namespace
}  // namespace ranksim::tests
