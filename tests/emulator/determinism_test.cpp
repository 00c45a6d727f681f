#include <cfenv>
#include <set>
#include <thread>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

void train(Rank& self) {
  const ProcessGroup half = self.world().split(self.rank() % 2, 0).value_or(ProcessGroup());
  const Tensor gradient = self.full({100}, 0.1 * self.rank(), DType::bfloat16);
  const Tensor loss = self.full({1}, 1.0 / (self.rank() + 1));
  const Work overlapped = half.all_reduce_async(loss, ReduceOp::avg);
  self.compute(Duration(self.random().below(1000)));
  self.world().all_reduce(gradient);
  overlapped.wait();
  self.store().add("steps", 1);
  self.output("gradient", gradient);
  self.output("loss", loss);
}

Report train_with(std::uint64_t seed) {
  return run({.ranks = 11, .seed = seed, .cluster = {.ranks_per_host = 4}}, train);
}

TEST(Determinism, ASeedGivesTheSameReportAfterAnyOtherRun) {
  const std::string first = train_with(7).to_json();
  run({.ranks = 5, .timeout = no_timeout},
      [](Rank& self) { self.store().add("steps", 1), self.store().get("never"); });

  EXPECT_EQ(train_with(7).to_json(), first);
  EXPECT_TRUE(contains(first, "\"passed\":true"));
}

TEST(Determinism, OtherSeedsGiveOtherDigestsAndTheSameOutputs) {
  const Report first = train_with(0);
  std::set<std::string> digests{first.digest};
  for (std::uint64_t seed = 1; seed < 50; ++seed) {
    const Report report = train_with(seed);
    digests.insert(report.digest);
    ASSERT_EQ(report.outputs.size(), 22);
    for (const Output& output : report.outputs)
      ASSERT_EQ(output.bytes, first.output(output.rank, output.name).bytes);
  }
  EXPECT_EQ(digests.size(), 50);
}

TEST(Determinism, RunsOnSeveralThreadsDoNotDisturbEachOther) {
  std::array<std::set<std::string>, 3> digests;
  {
    std::vector<std::jthread> threads;
    threads.reserve(digests.size());
    for (auto& seen : digests) {
      threads.emplace_back([&seen] {
        for (int repeat = 0; repeat < 20; ++repeat) seen.insert(train_with(3).digest);
      });
    }
  }
  for (const auto& seen : digests) EXPECT_EQ(seen, std::set{train_with(3).digest});
}

TEST(Determinism, TheCallersFloatingPointModeIsSetAsideForTheRun) {
  const auto sum = [] {
    const Report report = run({}, [](Rank& self) {
      const Tensor tensor = self.full({}, self.rank() == 0 ? 1 : 0x1p-30);
      self.world().all_reduce(tensor);
      self.output("sum", tensor);
    });
    return report.output(0, "sum").to_vector<float>()[0];
  };
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(sum(), 1);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST(Digest, CoversOutputsButNotSitesOrMessages) {
  const auto digest_of = [](int line, const char* message, int value) {
    return run({},
               [&](Rank& self) {
                 self.world().barrier({.site = {"program.cpp", line}});
                 self.fail(message);
                 self.output("value", self.full({}, value));
               })
        .digest;
  };
  EXPECT_EQ(digest_of(1, "this", 5), digest_of(2, "that", 5));
  EXPECT_NE(digest_of(1, "this", 5), digest_of(1, "this", 6));
}

TEST(RankRandom, IsAStreamOfItsOwnForEachRankAndSeed) {
  std::set<std::uint64_t> draws;
  for (const std::uint64_t seed : {1U, 2U, 1U}) {
    run({.ranks = 4, .seed = seed}, [&](Rank& self) { draws.insert(self.random().next()); });
  }
  EXPECT_EQ(draws.size(), 8);
}

}  // namespace
}  // namespace ranksim::tests
