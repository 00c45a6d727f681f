#include "tests/search/races.hpp"

#include <filesystem>
#include <iostream>
#include <ranksim/scenario.hpp>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

/// These tests print how many of so many seeds fail: uniform, by priority, and in an unguided mix.
const auto seeds = static_cast<std::uint64_t>(env_integer("RACE_SEEDS", 1000));

/// Searches as a user would. The race must show as `kind`, or as `rarer_kind`.
Exploration search(const Options& options, const Program& program, std::string_view kind,
                   std::uint64_t count = seeds, std::string_view rarer_kind = {},
                   bool is_guided = true) {
  const Exploration found = explore(
      options, program, {.seeds = count, .shrink = false, .record_dir = "", .guided = is_guided});
  for (const Cause& cause : found.causes) {
    EXPECT_TRUE(cause.finding.kind == kind || cause.finding.kind == rarer_kind) << found.to_text();
  }
  return found;
}

std::uint64_t hits_with(Schedule schedule, Options options, const Program& program) {
  options.schedule = schedule;
  std::uint64_t hits = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    options.seed = seed;
    hits += run(options, program).passed() ? 0 : 1;
  }
  return hits;
}

/// Expects a search to find it, and returns how many uniform seeds do.
std::uint64_t compare_strategies(const std::string& name, const Options& options,
                                 const Program& program, std::string_view kind,
                                 std::string_view rarer_kind = {}) {
  const Exploration found = search(options, program, kind, seeds, rarer_kind, false);
  EXPECT_EQ(found.findings.at(0).kind, kind);
  EXPECT_GT(found.failures, 0U);
  EXPECT_LT(found.seed % first_wild_seed, 1000U);
  const std::uint64_t uniform = hits_with(Schedule::uniform, options, program);
  std::cout << "| `" << name << "` | " << uniform << " | "
            << hits_with(Schedule::priority, options, program) << " | " << found.failures << " |\n";
  return uniform;
}

class PlantedRace : public ::testing::TestWithParam<Race> {};
INSTANTIATE_TEST_SUITE_P(, PlantedRace, ::testing::ValuesIn(planted_races()),
                         [](const auto& test) { return test.param.name; });

TEST_P(PlantedRace, IsRareOnUniformSeedsAndFoundByASearch) {
  if (is_sanitized) GTEST_SKIP() << "thousands of runs are too slow under the sanitizers";
  const Race& race = GetParam();
  EXPECT_LT(compare_strategies(race.name, {.ranks = race.ranks}, race.program(false), race.finding),
            seeds / 50);
}

TEST_P(PlantedRace, HasNoFindingOnceFixed) {
  const Race& race = GetParam();
  const Exploration found =
      search({.ranks = race.ranks}, race.program(true), "none", is_sanitized ? 8 : 300);
  EXPECT_TRUE(found.warnings.empty() && found.passed()) << found.to_text();
}

class HeldOutRace : public PlantedRace {};
INSTANTIATE_TEST_SUITE_P(, HeldOutRace, ::testing::ValuesIn(held_out_races()),
                         [](const auto& test) { return test.param.name; });

TEST_P(HeldOutRace, IsFoundByASearchUntilItIsFixed) {
  if (is_sanitized) GTEST_SKIP() << "hundreds of runs are too slow under the sanitizers";
  const Race& race = GetParam();
  const Options options{.ranks = race.ranks};
  EXPECT_TRUE(has_no_finding(run(options, race.program(false))));
  EXPECT_FALSE(search(options, race.program(false), race.finding, 256).passed());
  EXPECT_TRUE(has_no_finding(search(options, race.program(true), "none", 128)));
}

TEST(FieldCases, KeepTheirVerdictsWhenRanksAreHeldBack) {
  if (is_sanitized) GTEST_SKIP() << "hundreds of runs are too slow under the sanitizers";
  for (const auto& file :
       std::filesystem::directory_iterator(RANKSIM_SOURCE_DIR "/scenarios/field_cases")) {
    const Scenario scenario = load_scenario(file.path());
    const Exploration found = explore(scenario.options, scenario.program,
                                      {.seeds = 8, .shrink = false, .record_dir = ""});
    EXPECT_TRUE(found.as_expected()) << file.path() << found.to_text();
  }
}

TEST(FieldRaces, AreFoundByASearch) {
  if (is_sanitized) GTEST_SKIP() << "thousands of runs are too slow under the sanitizers";
  for (const std::string name : {"port_probe_race", "store_host_leaves_first"}) {
    Scenario scenario =
        load_scenario(RANKSIM_SOURCE_DIR "/scenarios/field_cases/" + name + ".yaml");
    const std::string kind = std::exchange(scenario.options.expect, std::nullopt).value().finding;
    scenario.options.seed.reset();
    // If the other job has been and gone on the port, its owner binds it and waits for nobody.
    compare_strategies(name, scenario.options, scenario.program, kind,
                       name == "port_probe_race" ? "unmatched_call" : "");
  }
}

}  // namespace
}  // namespace ranksim::tests
