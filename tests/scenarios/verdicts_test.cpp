#include <ranksim/scenario.hpp>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

Report report_on(const std::string& text) {
  const Scenario scenario = parse_scenario(text, "case.yaml");
  return run(scenario.options, scenario.program);
}

TEST(ScenarioVerdict, ComparesLargeIntegersExactly) {
  const std::string start = R"(
ranks: 1
steps:
  - tensor: {name: x, dtype: int64, values: [9007199254740993]}
  - check: {tensor: x, equals: 9007199254740992, tolerance: )";
  EXPECT_FALSE(report_on(start + "0.5}").passed());
  EXPECT_TRUE(report_on(start + "1}").passed());
}

TEST(ScenarioVerdict, AMaskDoesNotHideANaN) {
  const std::string start = "ranks: 2\nsteps:\n  - tensor: {name: mask, values: [0, ";
  const std::string rest = R"(]}
  - broadcast: {tensor: mask}
  - tensor: {name: grad, shape: [2]}
  - {fill: {tensor: grad, value: nan}, only: 1}
  - all_reduce: {tensor: grad}
)";
  EXPECT_TRUE(
      contains(report_on(start + "-inf" + rest).findings.at(0).message, "rank 1 brought a NaN"));
  EXPECT_TRUE(contains(report_on(start + "-inf, inf" + rest).findings.at(0).message,
                       "rank 0 brought an infinity"));
}

TEST(ScenarioVerdict, ComesAfterAPartitionHealsOnAHeldBackConnection) {
  Scenario scenario = parse_scenario(R"(
ranks: 2
faults: [partition: {ranks: [1], at: 15ms, for: 5s}]
steps: [{repeat: 3, steps: [compute: 10ms, barrier]}]
)",
                                     "case.yaml");
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    scenario.options.seed = first_wild_seed + seed;
    EXPECT_TRUE(run(scenario.options, scenario.program).passed()) << seed;
  }
}

}  // namespace
}  // namespace ranksim::tests
