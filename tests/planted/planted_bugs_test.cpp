// Generated programs, first as they are and then with one bug or fault each. Each test prints its
// rates, which docs/diagnosis.md quotes; PLANTED_PROGRAMS sets how many programs each plant gets.
#include <algorithm>
#include <iostream>

#include "tests/planted/plants.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

Options options_for(const Script& script, std::uint64_t seed, Random& random) {
  return {.ranks = script.ranks,
          .seed = seed + (random.below(2) * first_wild_seed),
          .timeout = 1min,
          .algorithm = static_cast<Algorithm>(random.below(3)),
          .cluster = {.ranks_per_host = 1 + static_cast<int>(random.below(6))}};
}

int programs_tried() {
  return static_cast<int>(env_integer("PLANTED_PROGRAMS", is_sanitized ? 3 : 30));
}

/// Somewhere that the plant fits, if the script has such a place.
std::optional<Slip> place(const Plant& plant, const Script& script, Random& random) {
  for (int tries = 0; tries < 200; ++tries) {
    const std::size_t op = random.below(script.ops.size() - 1);
    const Ints& ranks = script.ops[op].ranks;
    const Slip slip{plant.slip, ranks[random.below(ranks.size())], op};
    if (plant.fits(script, slip)) return slip;
  }
  return std::nullopt;
}

Ints sorted(Ints ranks) {
  std::ranges::sort(ranks);
  return ranks;
}

class PlantedBug : public ::testing::TestWithParam<std::size_t> {};

INSTANTIATE_TEST_SUITE_P(, PlantedBug, ::testing::Range(std::size_t{0}, plants().size()),
                         [](const auto& test) { return plants()[test.param].name; });

TEST_P(PlantedBug, GetsItsKindAndCulprit) {
  const Plant& plant = plants()[GetParam()];
  int planted = 0;
  int named = 0;
  int alone = 0;
  int without_innocents = 0;
  for (std::uint64_t seed = GetParam(); planted < programs_tried(); seed += plants().size()) {
    Random random(seed);
    Script script = Script::generate(random);
    script.epilogue = plant.epilogue;
    Options options = options_for(script, seed, random);
    const std::optional<Slip> slip = place(plant, script, random);
    if (!slip) continue;
    ++planted;
    EXPECT_TRUE(has_no_finding(run(options, [&](Rank& self) { perform(self, script, {}); })));

    Ints culprits{slip->rank};
    if (plant.fault) {
      options.faults = {plant.fault(script, *slip, script.call_of(slip->rank, slip->op))};
      culprits = sorted(options.faults[0].terms().ranks);
    }
    const Report report = run(options, [&](Rank& self) { perform(self, script, *slip); });
    const auto case_text = [&] {
      return "at rank " + std::to_string(slip->rank) + ", line " +
             std::to_string(script.ops[slip->op].count) + ":\n" + report.to_text();
    };
    if (plant.findings.empty()) culprits.clear();
    const Finding first = report.findings.empty() ? Finding() : report.findings[0];
    EXPECT_TRUE(plant.findings.empty() ? report.findings.empty()
                                       : plant.findings.contains(first.kind))
        << case_text();

    Ints suspects = plant.twins ? plant.twins(script, *slip) : Ints();
    suspects.insert(suspects.end(), culprits.begin(), culprits.end());
    const bool is_named = std::ranges::includes(first.culprits, culprits);
    const bool is_fair = is_named && std::ranges::includes(sorted(suspects), first.culprits);
    named += is_named ? 1 : 0;
    alone += first.culprits == culprits ? 1 : 0;
    without_innocents += is_fair ? 1 : 0;
    if (!is_fair) std::cout << "unfair: " << plant.name << " " << case_text();
  }
  EXPECT_GE(without_innocents, planted - ((planted + 29) / 30));
  std::cout << "rate: " << plant.name << ": " << planted << " planted, " << named
            << " with the culprit named, " << without_innocents << " with no innocent, " << alone
            << " with no other\n";
}

TEST_P(PlantedBug, GetsTheSameFindingWithShortcutsAsWithSockets) {
  const Plant& plant = plants()[GetParam()];
  int ended_apart = 0;
  int planted = 0;
  for (std::uint64_t seed = GetParam(); planted < programs_tried(); seed += plants().size()) {
    Random random(seed);
    Script script = Script::generate(random);
    script.epilogue = plant.epilogue;
    script.blocks = true;
    Options options = options_for(script, seed, random);
    options.seed = seed;
    const std::optional<Slip> slip = place(plant, script, random);
    if (!slip) continue;
    ++planted;
    if (plant.fault)
      options.faults = {plant.fault(script, *slip, script.call_of(slip->rank, slip->op))};

    const Program program = [&](Rank& self) { perform(self, script, *slip); };
    const Report quick = run(options, program);
    options.sockets_only = true;
    const Report slow = run(options, program);

    SCOPED_TRACE(quick.to_text() + slow.to_text());
    const auto blame_in = [](const Report& report) {
      std::set<std::pair<std::string, Ints>> blame;
      for (const Finding& finding : report.findings) blame.emplace(finding.kind, finding.culprits);
      return blame;
    };
    EXPECT_EQ(blame_in(quick), blame_in(slow));
    ended_apart += (quick.virtual_time < 1s) != (slow.virtual_time < 1s) ? 1 : 0;
  }
  // Whether a failure spreads by broken connections or by timeouts is now and then a race.
  EXPECT_LE(ended_apart, 1 + (planted / 8));
}

}  // namespace
}  // namespace ranksim::tests
