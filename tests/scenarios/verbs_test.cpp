#include <cmath>
#include <ranksim/scenario.hpp>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

Report run_text(const std::string& text) {
  const Scenario scenario = parse_scenario(text, "test.yaml");
  return run(scenario.options, scenario.program);
}

/// Four ranks, each with a tensor `x` that holds its rank twice.
Report run_steps(const std::string& steps, const std::string& settings = "") {
  return run_text("ranks: 4\nsteps:\n- tensor: {name: x, shape: [2], fill: rank}\n" + steps + "\n" +
                  settings);
}

Floats final_value(const std::string& steps, int rank, const std::string& name = "x",
                   const std::string& settings = "") {
  const Report report = run_steps(steps + "\n- output: " + name, settings);
  EXPECT_TRUE(report.findings.empty()) << report.to_text();
  return report.output(rank, name).to_vector<float>();
}

TEST(Verbs, MeanVarMakesItsTwoTensors) {
  EXPECT_EQ(final_value("- mean_var: {tensor: x}", 0, "mean"), Floats{1.5});
  EXPECT_EQ(final_value("- mean_var: {tensor: x, dim: -1, var: v, unbiased: false}", 0, "v"),
            Floats{1.25});
  EXPECT_EQ(final_value("- mean_var: {tensor: x, mean: x, sync: false}", 3), Floats{3});
  EXPECT_EQ(final_value("- mean_var: {tensor: x, mean: x, group: g}", 3, "x", "groups: {g: 2-3}"),
            Floats{2.5});
  EXPECT_EQ(run_steps("- mean_var: {tensor: x, keepdim: true}\n- output: var").outputs[0].shape,
            Shape{1});
  EXPECT_TRUE(has_only(run_steps("- mean_var: {tensor: x, dim: 1}"), "usage", {0, 1, 2, 3}));
  EXPECT_ERROR(run_steps("- mean_var: {tensor: x, mean: var}"), ScenarioError, "need two names");
}

TEST(Verbs, TensorTakesValuesAFillOrNeither) {
  const Report report = run_text(R"(
ranks: 3
steps:
  - tensor: {name: a, dtype: int64, values: [9007199254740993, -1]}
  - tensor: {name: b, dtype: float16, shape: [ranks, 1], values: [inf, "-inf", 0.1]}
  - tensor: {name: c, shape: []}
  - output: a
  - output: b
  - output: c
)");
  EXPECT_EQ(report.output(0, "a").to_vector<std::int64_t>(),
            (std::vector<std::int64_t>{9007199254740993, -1}));
  EXPECT_EQ(report.output(0, "b").shape, (Shape{3, 1}));
  EXPECT_EQ(report.output(0, "b").to_vector<float>(),
            (Floats{HUGE_VALF, -HUGE_VALF, 0.0999755859375F}));
  EXPECT_EQ(report.output(0, "c").to_vector<float>(), Floats{0});
}

TEST(Verbs, RandomFillsDifferByRankAndStepButNotBySeed) {
  const std::string once = "- fill: {tensor: x, value: random}";
  EXPECT_NE(final_value(once, 0), final_value(once, 1));
  EXPECT_NE(final_value(once, 0), final_value(once + "\n" + once, 0));
  EXPECT_EQ(final_value(once, 0), final_value(once, 0, "x", "seed: 9"));
}

TEST(Verbs, CallsInPlace) {
  EXPECT_EQ(final_value("- all_reduce: {tensor: x}", 1), Floats(2, 6));
  EXPECT_EQ(final_value("- all_reduce: {tensor: x, op: premul_sum, factor: 0.5}", 1), Floats(2, 3));
  EXPECT_EQ(final_value("- reduce: {tensor: x, op: max, root: 1}", 1), Floats(2, 3));
  EXPECT_EQ(final_value("- broadcast: {tensor: x, root: 2}", 1), Floats(2, 2));
}

TEST(Verbs, CallsWithAnInputAndAnOutput) {
  const std::string all =
      "- tensor: {name: all, shape: [ranks, 2], values: [0, 1, 2, 3, 4, 5, 6, 7]}\n";
  const Floats by_rank{0, 0, 1, 1, 2, 2, 3, 3};
  EXPECT_EQ(final_value(all + "- all_gather: {input: x, output: all}", 1, "all"), by_rank);
  EXPECT_EQ(final_value(all + "- gather: {input: x, output: all, root: 3}", 3, "all"), by_rank);
  EXPECT_EQ(final_value(all + "- scatter: {input: all, output: x}", 2), (Floats{4, 5}));
  EXPECT_EQ(final_value(all + "- reduce_scatter: {input: all, output: x, op: avg}", 1),
            (Floats{2, 3}));
  EXPECT_EQ(
      final_value(all + "- tensor: {name: y, shape: [4, 2]}\n- all_to_all: {input: all, output: y}",
                  1, "y"),
      (Floats{2, 3, 2, 3, 2, 3, 2, 3}));
}

TEST(Verbs, AllToAllTakesSplits) {
  const std::string steps = R"(
- tensor: {name: y, shape: [0]}
- only: 3
  steps:
    - tensor: {name: y, shape: [8]}
    - all_to_all: {input: x, output: y, input_splits: [0, 0, 0, 2]}
- all_to_all: {input: x, output: y, input_splits: [0, 0, 0, 2], output_splits: [0, 0, 0, 0]}
  only: 0-2)";
  EXPECT_EQ(final_value(steps, 3, "y"), (Floats{0, 0, 1, 1, 2, 2, 3, 3}));
}

TEST(Verbs, SendsReceivesAndBatches) {
  const std::string y = "- tensor: {name: y, shape: [2]}\n";
  const std::string shift = "[send: {tensor: x, to: next}, recv: {tensor: y, from: prev}]";
  EXPECT_EQ(
      final_value("- {only: 3, send: {tensor: x, to: 1}}\n- {only: 1, recv: {tensor: x, from: 3}}",
                  1),
      Floats(2, 3));
  EXPECT_EQ(final_value(y + "- batch: " + shift, 0, "y"), Floats(2, 3));
  EXPECT_EQ(final_value(y + "- batch: {async: h, steps: " + shift + "}\n- wait: h", 0, "y"),
            Floats(2, 3));
  EXPECT_EQ(
      final_value(y + "- batch: " + shift + "\n  group: odd", 3, "y", "groups: {odd: [1, 3]}"),
      Floats(2, 1));
}

TEST(Verbs, RepeatAndAsyncHandles) {
  EXPECT_EQ(
      final_value("- repeat: 3\n  steps:\n    - all_reduce: {tensor: x, async: h}\n- wait: h", 0),
      Floats(2, 96));
  EXPECT_EQ(final_value("- {repeat: 0, steps: [all_reduce: {tensor: x}]}", 1), Floats(2, 1));
}

TEST(Verbs, AnEndlessRepeatOfNothingMeetsTheLimit) {
  EXPECT_TRUE(has_only(run_steps("- {repeat: 1e15, steps: [], only: 1}", "limits: {events: 1000}"),
                       "limit", {1}));
}

TEST(Verbs, ComputeAndBarrier) {
  const Report report =
      run_steps("- {compute: 2 s, only: 1}\n- barrier\n- compute: 1s\n- barrier: {}\n- barrier:");
  EXPECT_TRUE(report.passed());
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(report.virtual_time), 3s);
}

TEST(Verbs, ACallOnAGroupIsForItsMembers) {
  const std::string groups = "groups: {left: [0, 1], right: 2-3}";
  const std::string steps = "- broadcast: {tensor: x, group: right, root: 1}";
  EXPECT_EQ(final_value(steps, 2, "x", groups), Floats(2, 3));
  EXPECT_EQ(final_value(steps, 0, "x", groups), Floats(2, 0));
  EXPECT_TRUE(has_only(run_steps("- {barrier: {group: left}, only: 0-2}", groups), "usage", {2}));
}

TEST(Verbs, TheStore) {
  const std::string steps = R"(
- store_set: {key: done/$rank, value: by $rank}
- store_add: {key: count, value: 5}
- barrier
- store_wait: {key: [done/0, done/3]}
- store_get: {key: count, value: 20}
- store_get: {key: done/2, value: by $rank})";
  const Report report = run_steps(steps);
  ASSERT_TRUE(has_only(report, "check_failed", {0, 1, 3}));
  EXPECT_EQ(report.findings[0].message, "rank 0: the key 'done/2' holds 'by 2', expected 'by 0'");
}

TEST(Verbs, CheckComparesInTheTensorsDtype) {
  const auto passes = [](const std::string& tensor, const std::string& check) {
    return run_text("ranks: 1\nsteps:\n- tensor: {name: t, " + tensor + "}\n- check: {tensor: t, " +
                    check + "}")
        .passed();
  };
  EXPECT_TRUE(passes("dtype: bfloat16, values: [0.1, nan]", "equals: [0.1, nan]"));
  EXPECT_TRUE(passes("values: [1, 1.25]", "equals: 1, tolerance: 0.25"));
  EXPECT_FALSE(passes("values: [1, 1.25]", "equals: 1, tolerance: 0.2"));
  EXPECT_FALSE(passes("values: [nan]", "equals: 1, tolerance: inf"));
  EXPECT_FALSE(passes("values: [1, 1]", "equals: [1]"));
  EXPECT_FALSE(passes("dtype: float16, values: [inf]", "equals: 80000"));
  EXPECT_FALSE(passes("dtype: float8_e4m3, values: [448]", "equals: 896"));
  EXPECT_FALSE(passes("dtype: int64, values: [9007199254740993]", "equals: 9007199254740992"));
  EXPECT_FALSE(passes("dtype: int32, values: [2]", "equals: 2.75, tolerance: 0.5"));
}

TEST(Verbs, AFindingPointsToTheLineOfItsStep) {
  const Report report = run_steps(
      "- fill: {tensor: x, value: 7}\n  only: 1-3\n- check: {tensor: x, replicated: true}");
  ASSERT_TRUE(has_only(report, "divergence", {0}));
  EXPECT_TRUE(contains(report.to_text(), "test.yaml:6: rank 0\n"));
}

TEST(Verbs, ACallsBadArgumentsAreAFindingOfTheRun) {
  EXPECT_TRUE(has_only(run_steps("- {broadcast: {tensor: x, root: 3, group: pair}, only: 1}\n"
                                 "groups: {pair: 0-1}"),
                       "usage", {1}));
  EXPECT_TRUE(
      has_only(run_steps("- {broadcast: {tensor: x, root: 4}, only: 1}\nexpect: {finding: usage}"),
               "usage", {1}));
  EXPECT_TRUE(
      has_only(run_steps("- {tensor: {name: y, shape: 1}, only: 0-2}\n- output: y"), "usage", {3}));
}

TEST(Verbs, ACallMayHaveItsOwnTimeout) {
  const Report report = run_steps("- {compute: 2s, only: 0}\n- barrier: {timeout: 1s}");
  EXPECT_TRUE(has_only(report, "late_rank", {0}));
}

TEST(Workloads, GetTheirParametersFromTheFile) {
  register_workload("greeting", [](WorkloadParameters& parameters) {
    const std::int64_t width = parameters.integer("width", 1);
    if (width < 1) parameters.reject("width", "expected 1 or more");
    return [width, value = parameters.number("value", 0),
            dtype = parameters.dtype("dtype", DType::float32),
            pause = parameters.duration("pause", 0s), name = parameters.text("output", "out"),
            reduces = parameters.flag("reduce", false)](Rank& self) {
      const Tensor tensor = self.full({width}, value, dtype);
      self.compute(pause);
      if (reduces) self.world().all_reduce(tensor);
      self.output(name, tensor);
    };
  });

  const Report report = run_text(
      "ranks: 2\nworkload: {name: greeting, width: 3, value: 1.5, dtype: half, pause: 1h, output: "
      "hi, reduce: yes}");

  EXPECT_EQ(report.output(0, "hi").to_vector<float>(), Floats(3, 3));
  EXPECT_EQ(report.output(0, "hi").dtype, DType::float16);
  EXPECT_GT(report.virtual_time, 1h);
  EXPECT_EQ(run_text("ranks: 1\nworkload: greeting").output(0, "out").shape, Shape{1});
  EXPECT_ERROR(run_text("ranks: 1\nworkload: {name: greeting, widht: 3}"), ScenarioError,
               "test.yaml:2: workload has no key 'widht'; did you mean 'width'?");
  EXPECT_ERROR(run_text("ranks: 1\nworkload:\n  name: greeting\n  width: 0"), ScenarioError,
               "test.yaml:4: width: expected 1 or more");
  EXPECT_ERROR(run_text("ranks: 1\nworkload: greting"), ScenarioError, "did you mean 'greeting'?");
  EXPECT_ERROR(register_workload("greeting", [](WorkloadParameters&) { return [](Rank&) {}; }),
               UsageError, "'greeting' is taken");
}

}  // namespace
}  // namespace ranksim::tests
