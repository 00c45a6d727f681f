#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

CommandResult run_subject(const std::string& name, std::vector<std::string> flags = {},
                          std::vector<std::string> variables = {}) {
  flags.insert(flags.begin(), {GTEST_SUBJECTS, "--gtest_filter=*." + name});
  return run_command(std::move(flags), std::move(variables));
}

/// Its output, once it is known to have failed.
std::string failure_of(const std::string& name) {
  const CommandResult result = run_subject(name);
  EXPECT_EQ(result.status, 1) << result.out << result.err;
  return result.out;
}

TEST(RankTest, AFailedExpectNamesItsRanksItsLineAndHowToRunItAgain) {
  const std::string out = failure_of("FailsOnTwoRanks");
  EXPECT_TRUE(contains(out, "gtest_subjects.cpp:9: Failure"));
  EXPECT_TRUE(contains(out, "error[check_failed]: ranks 1, 3: Value of: self.rank() % 2 == 0"));
  EXPECT_TRUE(contains(out, "--gtest_filter=Subject.FailsOnTwoRanks --seed 0"));
}

TEST(RankTest, RanksLeftWaitingByAFailedAssertAreItsVictims) {
  const std::string out = failure_of("AssertsBeforeABarrier");
  EXPECT_TRUE(contains(out, "culprit: rank 1\n"));
  EXPECT_FALSE(contains(out, "unmatched_call"));
}

TEST(RankTest, AssertNoFatalFailureSeesOnlyItsOwnRank) {
  const std::string out = failure_of("BlocksInsideAssertNoFatalFailure");
  EXPECT_TRUE(contains(out, "rank 3 went on\nrank 1 went on\nrank 0 went on\n"));
  EXPECT_FALSE(contains(out, "rank 2 went on"));
}

TEST(RankTest, AFindingOrAMissedExpectationFailsTheTest) {
  EXPECT_TRUE(contains(failure_of("Hangs"), "error[deadlock]"));
  EXPECT_TRUE(contains(failure_of("MissesItsExpectation"), "FAILED, expected deadlock"));
}

TEST(RankTest, NoSkipExpectationOrTearDownHidesARealFailure) {
  EXPECT_TRUE(contains(failure_of("SkipsWhileAnotherRankThrows"), "the real bug"));
  EXPECT_TRUE(contains(failure_of("FailsACheckAfterItsExpectedFinding"), "the real bug"));
  EXPECT_TRUE(contains(failure_of("ThrowsBeforeItsTearDown"), "the real bug"));
  EXPECT_TRUE(contains(failure_of("SkipsWhileTwoRanksDeadlock"), "error[deadlock]"));
}

TEST(RankTest, AnExpectOnARankFailsATestThatNeverLooksAtTheReport) {
  EXPECT_TRUE(contains(failure_of("NeverLooksAtItsReport"), "on rank 1: "));
}

TEST(RankTest, IsSkippedOnABackendThatCannotInjectItsFaults) {
  const CommandResult result = run_subject("NeedsTheEmulator", {"--backend", "tcp"});
  EXPECT_EQ(result.status, 0);
  EXPECT_TRUE(contains(result.out, "the tcp backend cannot inject partition"));
  EXPECT_TRUE(contains(result.out, "[  SKIPPED ] 1 test"));
}

TEST(RankTest, HasFatalFailureIsAboutTheCallingRank) {
  const std::string out = failure_of("AsksForItsOwnFailures");
  EXPECT_TRUE(contains(out, "rank 2 knows"));
  EXPECT_FALSE(contains(out, "rank 0 knows"));
}

TEST(RankTest, FailuresAfterTheRunStillCount) {
  EXPECT_TRUE(contains(failure_of("FailsOutsideTheRun"), "after the run"));
}

TEST(RankTest, ASkipOnOneRankSkipsTheTest) {
  const CommandResult result = run_subject("SkipsOnOneRank");
  EXPECT_EQ(result.status, 0);
  EXPECT_TRUE(contains(result.out, "not today"));
  EXPECT_TRUE(contains(result.out, "[  SKIPPED ] 1 test"));
}

TEST(RankTest, AFatalFailureInSetUpSkipsThatRanksBodyButNotItsTearDown) {
  const std::string out = failure_of("Body");
  EXPECT_TRUE(contains(out, "rank 0 ran"));
  EXPECT_FALSE(contains(out, "rank 1 ran"));
  EXPECT_TRUE(contains(out, "rank 1 tore down"));
}

TEST(TestFlags, BeatTheEnvironmentButNotASeedThatTheTestSets) {
  const std::string name = "PrintsItsSettings";
  EXPECT_TRUE(contains(run_subject(name).out, "2 ranks, seeds 0 and 1"));
  EXPECT_TRUE(contains(run_subject(name, {}, {"RANKSIM_SEED=8", "RANKSIM_RANKS=3"}).out,
                       "3 ranks, seeds 8 and 1"));
  EXPECT_TRUE(contains(run_subject(name, {"--seed", "9", "--ranks=5"}, {"RANKSIM_SEED=8"}).out,
                       "5 ranks, seeds 9 and 1"));
  const CommandResult without_gpu =
      run_subject(name, {"--backend", "nccl"}, {"CUDA_VISIBLE_DEVICES="});
  EXPECT_TRUE(contains(without_gpu.out, "the nccl backend"));
  EXPECT_EQ(without_gpu.status, 3);
}

TEST(TestFlags, BadOnesExitTwoAndSayWhy) {
  const auto complaint = [](const std::vector<std::string>& flags,
                            const std::vector<std::string>& variables) {
    const CommandResult result = run_subject("PrintsItsSettings", flags, variables);
    EXPECT_EQ(result.status, 2);
    return result.err;
  };
  EXPECT_TRUE(contains(complaint({"--seed=-1"}, {}),
                       "--seed: expected a whole number from 0 to 2^64 - 1, got '-1'"));
  EXPECT_TRUE(contains(complaint({"--ranks"}, {}), "--ranks: expected a value"));
  EXPECT_TRUE(contains(complaint({"--sed=1"}, {}), "unknown argument '--sed=1'"));
  EXPECT_TRUE(contains(complaint({}, {"RANKSIM_BACKEND=gpu"}),
                       "environment variable RANKSIM_BACKEND: expected emulator, tcp or nccl"));
}

class SharedSuite : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { ++suite_set_ups; }
  void SetUp() override { ++set_ups; }

  static inline int suite_set_ups = 0;
  int set_ups = 0;
};

RANK_TEST_F(SharedSuite, EachRankHasAFixtureOfItsOwn, {.ranks = 3}) {
  self.world().barrier();
  EXPECT_EQ(set_ups, 1);
  EXPECT_EQ(suite_set_ups, 1);
}

TEST_F(SharedSuite, AlsoHoldsPlainTests) { EXPECT_EQ(suite_set_ups, 1); }

class Sizes : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, Sizes, ::testing::Values(1, 3));

RANK_TEST_P(Sizes, TheParameterReachesOptionsAndBody, {.ranks = GetParam()}) {
  EXPECT_EQ(self.size(), GetParam());
}

}  // namespace
}  // namespace ranksim::tests
