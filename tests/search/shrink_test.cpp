#include <unistd.h>

#include <csignal>
#include <set>

#include "tests/search/races.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

std::multiset<Fault::Kind> kinds_of(const std::vector<Fault>& faults) {
  std::multiset<Fault::Kind> kinds;
  for (const Fault& fault : faults) kinds.insert(fault.kind());
  return kinds;
}

int line_of(const Report& report) { return report.findings.at(0).sites.at(0).line; }

TEST(Shrink, TenRandomFaultsOn64RanksComeDownToOneOnThreeOrFewer) {
  for (std::uint64_t turn = 0; turn < (is_sanitized ? 1 : 8); ++turn) {
    Options options{.ranks = 64,
                    .seed = turn + (turn % 2 * first_wild_seed),
                    .timeout = 10s,
                    .faults = {Fault::random(10)}};
    const Report large = run(options, summing(5));
    ASSERT_FALSE(large.passed());
    const Shrunk small = shrink(options, summing(5));
    EXPECT_LE(small.ranks, 3) << small.to_text();
    ASSERT_EQ(small.options.faults.size(), 1U) << small.to_text();
    EXPECT_NE(small.options.faults[0].kind(), Fault::Kind::random);
    EXPECT_EQ(small.findings.at(0).kind, large.findings[0].kind);
    EXPECT_TRUE(small.minimal);
    EXPECT_EQ(run(small.options, summing(5)).digest, small.digest);
  }
}

/// It survives the loss of any ranks, but its plan for two losses is wrong if three are left.
void elastic(Rank& self) {
  for (int step = 0; step < 8; ++step) {
    try {
      self.world().all_reduce(self.zeros({4}));
    } catch (const CommError&) {
      const int left = self.regroup().size();
      if (self.size() - left >= 2 && left >= 3) throw std::logic_error("no shard has two spares");
      step = -1;
    }
  }
}

TEST(Shrink, KeepsTheTwoFaultsAndFiveRanksThatAFailureNeeds) {
  const Shrunk small =
      shrink({.ranks = is_sanitized ? 12 : 24,
              .timeout = 1s,
              .faults = {Fault::slow(2, 3), Fault::crash(7).before_call(3), Fault::nan(4),
                         Fault::link(0, 1, {1ms}), Fault::crash(11).before_call(7),
                         Fault::hang(5).at(1ms).lasting(5ms)}},
             elastic);
  EXPECT_EQ(small.ranks, 5) << small.to_text();
  EXPECT_EQ(kinds_of(small.options.faults),
            (std::multiset{Fault::Kind::crash, Fault::Kind::crash}));
  EXPECT_TRUE(contains(small.findings.at(0).message, "no shard has two spares"));
}

TEST(Shrink, KeepsTheLine) {
  const Program program = [](Rank& self) {
    if (self.size() < 3) return;
    if (self.size() < 4) self.fail("too few ranks");
    if (self.rank() == self.size() - 1) self.fail("the last shard is empty");
  };
  const Shrunk small = shrink({.ranks = 16}, program);
  EXPECT_EQ(line_of(small), line_of(run({.ranks = 16}, program)));
  EXPECT_EQ(small.ranks, 4);
}

TEST(Shrink, KeepsTheExceptionThoughTheNumbersInItChange) {
  const Shrunk small = shrink({.ranks = 16}, [](Rank& self) {
    if (self.size() < 3) return;
    if (self.size() < 4) throw std::runtime_error("too few ranks");
    if (self.rank() == self.size() - 1)
      throw std::runtime_error("shard " + std::to_string(self.rank()) + " is empty");
  });
  EXPECT_EQ(small.ranks, 4);
  EXPECT_TRUE(contains(small.findings.at(0).message, "shard 3 is empty"));
}

TEST(Shrink, ShrinksAnExceptionWhoseTextDiffersInEveryRun) {
  const Shrunk small = shrink({.ranks = 16}, [](Rank& self) {
    std::string name = std::to_string(getpid());
    for (char& digit : name) digit = static_cast<char>(digit - '0' + 'a');
    if (self.rank() == 2) throw std::runtime_error("cannot open " + name);
  });
  EXPECT_EQ(small.ranks, 3);
}

TEST(Shrink, WhatFaultsCausedMustPassWithoutThem) {
  const Program program = [](Rank& self) {
    const Tensor mean = self.full({1}, self.rank() < 6);
    self.world().all_reduce(mean);
    if (!(floats_of(mean)[0] == 6)) self.fail("six ranks have data");
  };
  Shrunk small = shrink({.ranks = 9, .faults = {Fault::nan(1)}}, program);
  EXPECT_EQ(small.ranks, 6);
  EXPECT_EQ(std::exchange(small.options.faults, {}).size(), 1U);
  EXPECT_TRUE(has_no_finding(run(small.options, program)));
}

TEST(Shrink, DropsFaultsThatHadNoPartInIt) {
  const Shrunk small =
      shrink({.ranks = 8, .faults = {Fault::slow(1, 2), Fault::link(2, 3, {1ms})}},
             [](Rank& self) { self.world().all_reduce(self.zeros({self.rank() == 1 ? 3 : 4})); });
  // Two would tie, and then there would be no victim.
  EXPECT_EQ(std::tuple(small.ranks, small.options.faults.size()), std::tuple(3, 0U));
  EXPECT_EQ(small.findings.at(0).kind, "mismatch");
}

TEST(Shrink, ARaceStaysARace) {
  const Program program = planted_races().front().program(false);
  Exploration found = explore({.ranks = 8}, program, {.seeds = 40, .record_dir = ""});
  EXPECT_EQ(found.ranks, 2);
  EXPECT_EQ(run(found.options, program).findings.at(0).kind, "check_failed");
  found.options.seed = 0;
  EXPECT_TRUE(has_no_finding(run(found.options, program)));
}

TEST(Shrink, ShrinksACrashOfTheProcess) {
  const Shrunk small = shrink({.ranks = 16}, [](Rank& self) {
    self.world().barrier();
    if (self.rank() == 2) std::abort();
  });
  EXPECT_EQ(small.ranks, 3);
  EXPECT_TRUE(has_only(small, "rank_lost", {2}));
}

TEST(Shrink, RefusesARunThatPasses) {
  EXPECT_ERROR(shrink({.seed = 3}, summing(1)), UsageError, "seed 3 passes");
}

}  // namespace
}  // namespace ranksim::tests
