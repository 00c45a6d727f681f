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
                       "before that, broadcast #1 on world held an infinity"));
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

struct Case {
  std::string name;
  /// The first finding's severity, kind and culprits. Empty if there is to be none.
  std::string verdict;
  /// The scenario, whose steps may use the tensors x and y of 2 elements, and `all` of 8.
  std::string keys;
  std::string steps;
};

const std::vector<Case> verdict_cases{
    {"lost_after_its_last_call", "error rank_lost 1", "ranks: 2, faults: [hang: {rank: 1, at: 1s}]",
     "barrier, compute: 2s"},
    {"send_against_a_collective", "error group_order 0 1", "ranks: 2, groups: {a: all, b: all}",
     "{send: {tensor: x, to: 1, group: a, async: w}, only: 0}, "
     "all_reduce: {tensor: y, group: b, async: w}, "
     "{recv: {tensor: x, from: 0, group: a, async: w}, only: 1}, wait: w"},
    {"chain_in_a_batch", "error buffer_race 0 1 2 3", "ranks: 4",
     "batch: [all_reduce: {tensor: x}, all_gather: {input: x, output: all}]"},
    {"one_input_twice_in_a_batch", "", "ranks: 3",
     "{batch: [send: {tensor: x, to: 1}, send: {tensor: x, to: 2}], only: 0}, "
     "{recv: {tensor: x, from: 0}, only: 1-2}"},
    {"batch_on_one_rank", "error mismatch 0", "ranks: 3",
     "{batch: [all_reduce: {tensor: x}, all_reduce: {tensor: y}], only: 0}, "
     "{steps: [all_reduce: {tensor: x}, all_reduce: {tensor: y}], only: 1-2}"},
    {"key_set_late", "error late_rank 0", "ranks: 3",
     "{steps: [compute: 1h, store_set: {key: ready}], only: 0}, "
     "{store_wait: {key: ready}, only: 1}, {compute: 2h, only: 2}"},
    {"skip_with_a_victim_beyond", "error deadlock 0", "ranks: 3, groups: {a: [0, 1], b: [1, 2]}",
     "{barrier: {group: a}, only: 1},\n barrier: {group: b},\n barrier"},
    {"count_in_a_gather", "error mismatch 3", "ranks: 4",
     "{tensor: {name: x, shape: [3]}, only: 3}, gather: {input: x, output: all}"},
    {"count_in_a_scatter", "error mismatch 3", "ranks: 4",
     "{tensor: {name: x, shape: [3]}, only: 3}, scatter: {input: all, output: x}"},
    {"skip_and_then_a_send", "error deadlock 3", "ranks: 4",
     "{all_reduce: {tensor: x}, only: 0-2},\n {send: {tensor: x, to: 0}, only: 3},\n "
     "{recv: {tensor: x, from: 3}, only: 0}"},
    {"both_send_first", "error deadlock 0 1", "ranks: 2",
     "{send: {tensor: x, to: 1}, only: 0},\n {send: {tensor: x, to: 0}, only: 1}"},
    {"straggler", "warning straggler 2", "ranks: 4, faults: [slow: {rank: 2, factor: 500}]",
     "{repeat: 20, steps: [compute: 10ms, barrier]}"},
    {"one_long_pause", "", "ranks: 4, faults: [hang: {rank: 2, at: 15ms, for: 9min}]",
     "{repeat: 20, steps: [compute: 10ms, barrier]}"},
    {"end_of_the_clock", "error limit 0 1", "ranks: 2, timeout: none",
     "{repeat: 2, steps: [compute: 100000d, barrier]}"},
    {"nan_in_an_output", "error non_finite 1", "ranks: 2",
     "{fill: {tensor: x, value: nan}, only: 1}, all_reduce: {tensor: x}, output: x"},
    {"nan_after_a_summed_mask", "warning non_finite 1", "ranks: 2",
     "fill: {tensor: y, value: -inf}, all_reduce: {tensor: y}, "
     "{fill: {tensor: x, value: nan}, only: 1}, all_reduce: {tensor: x}"},
    {"infinity_that_is_only_passed_on", "warning non_finite 0", "ranks: 2",
     "fill: {tensor: x, value: inf}, broadcast: {tensor: x}, output: x"},
    {"double_buffers_in_opposite_phase", "warning pairing 0 1", "ranks: 2",
     "tensor: {name: x, shape: 2, label: even}, tensor: {name: y, shape: 2, label: odd}, "
     "{steps: [send: {tensor: x, to: 1}, send: {tensor: y, to: 1}], only: 0}, "
     "{steps: [recv: {tensor: y, from: 0}, recv: {tensor: x, from: 0}], only: 1}"},
    {"variance_near_the_limit", "", "ranks: 2",
     "tensor: {name: z, dtype: float64, values: [1e154, -1e154]}, "
     "mean_var: {tensor: z, mean: m, var: v, unbiased: false}, "
     "check: {tensor: v, equals: 1e308, tolerance: 1e295}"},
};

class ScenarioCase : public ::testing::TestWithParam<std::size_t> {};

INSTANTIATE_TEST_SUITE_P(, ScenarioCase, ::testing::Range(std::size_t{0}, verdict_cases.size()),
                         [](const auto& each) { return verdict_cases[each.param].name; });

TEST_P(ScenarioCase, HasItsVerdict) {
  const Case& subject = verdict_cases[GetParam()];
  const Report report =
      report_on("{" + subject.keys +
                ", steps: [tensor: {name: x, shape: 2}, tensor: {name: y, shape: 2}, "
                "tensor: {name: all, shape: 8},\n " +
                subject.steps + "]}");
  std::string verdict;
  if (!report.findings.empty()) {
    verdict = (report.passed() ? "warning " : "error ") + report.findings[0].kind;
    for (const int rank : report.findings[0].culprits) verdict += " " + std::to_string(rank);
  }
  EXPECT_EQ(verdict, subject.verdict) << report.to_text();
}

TEST(ScenarioVerdict, OnARealBackendListsTheChecksThatDidNotRun) {
  const Report report = run({.backend = Backend::tcp}, summing(1));
  EXPECT_EQ(report.unchecked.at(0), "buffer_race");
  EXPECT_TRUE(
      contains(report.to_text(), "not checked, since that takes the emulator: buffer_race"));
}

TEST(ScenarioVerdict, QuotesTheCallThatALostRanksWordsName) {
  const Report report = report_on(R"(ranks: 2
faults: [hang: {rank: 1, before_call: 2}]
steps:
  - barrier
  - barrier
)");
  const FindingSite& site = report.findings.at(0).sites.at(1);
  EXPECT_EQ(site.note, "hung after issuing barrier #1 on world");
  EXPECT_EQ(site.line, 4);
}

}  // namespace
}  // namespace ranksim::tests
