#include <ranksim/scenario.hpp>

#include "emulator/scheduler/steering.hpp"
#include "tests/search/races.hpp"
#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using emulator::Steering;

const Race& planted(std::string_view name) {
  return *std::ranges::find(planted_races(), name, &Race::name);
}

TEST(Steering, SurvivesItsSeed) {
  Random random(1);
  int fitted = 0;
  for (int turn = 0; turn < 2000; ++turn) {
    Steering steering{.reuses_ports = random.below(2) == 0, .is_loose = random.below(2) == 0};
    const auto number = [&] { return random.below(std::uint64_t{1} << random.below(12)); };
    for (std::uint64_t count = random.below(4); count > 0; --count)
      steering.delays.push_back({number(), number(), random.below(2) == 0});
    const std::optional<std::uint64_t> seed = steering.to_seed(random.next());
    if (!seed) continue;
    ++fitted;
    ASSERT_EQ(static_cast<std::uint64_t>(static_cast<double>(*seed)), *seed);
    const Steering read = Steering::of(*seed);
    ASSERT_EQ(std::tie(read.delays, read.reuses_ports, read.is_loose),
              std::tie(steering.delays, steering.reuses_ports, steering.is_loose));
  }
  EXPECT_GT(fitted, 1500);
  EXPECT_TRUE((Steering{{{1'048'575, 500}}}.to_seed(0) != std::nullopt));
  EXPECT_TRUE((Steering{{{1'048'575, 1'000'000}}}.to_seed(0) == std::nullopt));
  EXPECT_TRUE((Steering{{{16'383, 10'000}}}.to_seed(0) != std::nullopt));
}

TEST(Steering, HoldsBackTheQueryThatItNamesAndNoEarlierOne) {
  const auto keys_seen = [](std::uint64_t moves) {
    std::string seen;
    const Report report = run({.seed = Steering{{{0, moves, true}}}.to_seed(0)}, [&](Rank& self) {
      const Store store = self.store();
      if (self.rank() == 1) self.compute(10ms);
      for (const std::string key : {"a", "b"}) {
        if (self.rank() == 0) store.set(key, "");
        if (self.rank() == 1 && store.check({key})) seen += key;
      }
      self.world().barrier();
    });
    EXPECT_TRUE(has_no_finding(report));
    return seen;
  };
  EXPECT_EQ(keys_seen(1), "");
  EXPECT_EQ(keys_seen(2), "a");
  EXPECT_EQ(keys_seen(100), "ab");
}

TEST(Steering, AnySteeredSeedRunsAHealthyProgram) {
  Random random(2);
  for (int turn = 0; turn < (is_sanitized ? 10 : 200); ++turn) {
    const std::uint64_t seed = Steering::first_seed + random.below(Steering::first_seed);
    ASSERT_TRUE(
        has_no_finding(run({.ranks = 4, .seed = seed}, planted("lost_update").program(true))));
  }
}

TEST(Steering, AFindingTellsOfAQueryThatNeverArrived) {
  const Report report = run({.seed = Steering{{{0, 1, true}}}.to_seed(0)}, [](Rank& self) {
    const Store store = self.store();
    if (self.rank() == 0) store.set("config", "ready");
    self.compute(1ms);
    if (self.rank() == 1 && !store.check({"config"})) self.fail("there is no config");
  });
  ASSERT_TRUE(has_only(report, "check_failed", {1}));
  EXPECT_TRUE(contains(report.to_text(), "held back packets from rank 0 to the launcher"));
}

// Without a guide, these take from 47 to over 200 runs on average.
TEST(Guide, FindsRareRacesInAFewRuns) {
  for (const char* const name : {"unacknowledged_set", "buckets_in_ready_order", "two_leaders"}) {
    const Race& race = planted(name);
    int found = 0;
    for (std::uint64_t start = 0; start < 5; ++start) {
      const Exploration search =
          explore({.ranks = race.ranks, .seed = 1000 * start}, race.program(false),
                  {.seeds = 16, .shrink = false, .record_dir = ""});
      found += search.passed() ? 0 : 1;
    }
    EXPECT_GE(found, 4) << name;
  }
}

TEST(Guide, GivesAFreedPortToTheNextListener) {
  Scenario scenario = load_scenario(data_folder() + "/scenarios/field_cases/port_probe_race.yaml");
  scenario.options.seed = 0;
  const Exploration found =
      explore(scenario.options, scenario.program, {.seeds = 8, .shrink = false, .record_dir = ""});
  const auto is_by_reuse = [](const Cause& cause) {
    return cause.expected && Steering::of(cause.seed).reuses_ports;
  };
  EXPECT_TRUE(std::ranges::any_of(found.causes, is_by_reuse)) << found.to_text();
}

TEST(Guide, GivesOneResultForAnyNumberOfJobs) {
  const Race& race = planted("two_leaders");
  const auto with_jobs = [&](int jobs) {
    return explore(
        {.ranks = race.ranks}, race.program(false),
        {.seeds = is_sanitized ? 16U : 200U, .jobs = jobs, .shrink = false, .record_dir = ""});
  };
  const Exploration alone = with_jobs(1);
  EXPECT_TRUE(Steering::is_in(alone.seed));
  EXPECT_EQ(with_jobs(3).to_json(), alone.to_json());
  EXPECT_EQ(with_jobs(16).to_json(), alone.to_json());
}

TEST(Guide, AFailureComesBackFromItsSeedAndShrinksAndReplays) {
  if (is_sanitized) GTEST_SKIP() << "thousands of runs are too slow under the sanitizers";
  const ScratchFolder folder;
  const Race& race = planted("two_leaders");
  const Program program = race.program(false);
  const Exploration found =
      explore({.ranks = 6}, program, {.seeds = 16, .record = folder.path("race")});
  const Cause& cause = found.causes.at(0);
  EXPECT_EQ(Steering::of(cause.seed).delays.size(), 2U);
  EXPECT_EQ(run({.ranks = 6, .seed = cause.seed}, program).findings.at(0).message,
            cause.finding.message);
  EXPECT_EQ(found.ranks, 3);
  EXPECT_EQ(replay(found.recording, program).digest, found.digest);
}

TEST(Guide, StaysOutOfAUniformSearch) {
  const Race& race = planted("lost_update");
  const Exploration found = explore({.ranks = race.ranks, .schedule = Schedule::uniform},
                                    race.program(false), {.seeds = 2, .record_dir = ""});
  EXPECT_EQ(found.seed, first_wild_seed + 1);
}

}  // namespace
}  // namespace ranksim::tests
