// For each known race, prints its set, its name, and the mean number of runs up to a search's first
// failure: without a guide, and with one. Usage: bench_guided_search CHECKOUT [STARTS [NAME]]

#include <fmt/core.h>

#include <ranksim/scenario.hpp>

#include "core/model/values.hpp"
#include "harness/search/fair_run.hpp"
#include "harness/search/sweep.hpp"
#include "tests/search/races.hpp"

namespace {

using namespace ranksim;

constexpr std::uint64_t runs_max = 100'000;

struct Entrant {
  std::string set;
  std::string name;
  Options options;
  detail::Program program;
};

/// The seeds are those of `explore`, which would go on after a failure.
std::uint64_t runs_to_failure(const Entrant& race, std::uint64_t first_seed, bool is_guided) {
  std::uint64_t runs = 0;
  const auto perform = [&](std::uint64_t, std::uint64_t seed, emulator::Pulse* pulse,
                           harness::Watcher* watcher) {
    Options options = race.options;
    options.seed = seed;
    return harness::carry_out_fairly(options, race.program, pulse, watcher);
  };
  const auto take = [&](std::uint64_t run, std::uint64_t, const harness::Return& result) {
    if (!result.outcome(race.options).report.passed()) runs = run + 1;
    return runs == 0;
  };
  harness::Sweep{first_seed, runs_max, is_guided}.run(perform, take, {});
  if (runs == 0) throw Error(fmt::format("{} did not fail in {} runs", race.name, runs_max));
  return runs;
}

double mean_runs(const Entrant& race, std::uint64_t starts, bool is_guided) {
  std::uint64_t runs = 0;
  for (std::uint64_t start = 0; start < starts; ++start)
    runs += runs_to_failure(race, start * runs_max, is_guided);
  return static_cast<double>(runs) / static_cast<double>(starts);
}

std::vector<Entrant> all_races(const std::string& checkout) {
  std::vector<Entrant> races;
  for (const std::string name : {"port_probe_race", "store_host_leaves_first"}) {
    Scenario scenario =
        load_scenario(fmt::format("{}/scenarios/field_cases/{}.yaml", checkout, name));
    races.push_back({"planted", name, scenario.options, scenario.program});
  }
  for (const tests::Race& race : tests::planted_races())
    races.push_back({"planted", race.name, {.ranks = race.ranks}, race.program(false)});
  for (const tests::Race& race : tests::held_out_races())
    races.push_back({"held_out", race.name, {.ranks = race.ranks}, race.program(false)});
  return races;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw UsageError("expected CHECKOUT [STARTS [NAME]]");
    const auto starts =
        static_cast<std::uint64_t>(argc > 2 ? detail::parse_integer(argv[2], 1) : 100);
    for (const Entrant& race : all_races(argv[1])) {
      if (argc > 3 && race.name != argv[3]) continue;
      fmt::print("{} {} {:.1f} {:.1f}\n", race.set, race.name, mean_runs(race, starts, false),
                 mean_runs(race, starts, true));
      std::fflush(stdout);
    }
  } catch (const Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 2;
  }
  return 0;
}
