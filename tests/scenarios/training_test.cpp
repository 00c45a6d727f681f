#include <cmath>
#include <ranksim/scenario.hpp>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

Scenario scenario_of(const std::string& workload, int ranks, const std::string& settings = "") {
  return parse_scenario(
      "workload: {name: " + workload + "}\nranks: " + std::to_string(ranks) + "\n" + settings,
      "test.yaml");
}

Report train(const std::string& workload, int ranks, const std::string& settings = "") {
  const Scenario scenario = scenario_of(workload, ranks, settings);
  Report report = run(scenario.options, scenario.program);
  EXPECT_TRUE(has_no_finding(report)) << workload << " on " << ranks << " ranks";
  return report;
}

Doubles output_of(const Report& report, std::string_view name, int rank = 0) {
  return report.output(rank, name).to_vector<double>();
}

/// For workloads whose ranks each hold a part of the model.
Doubles joined_parameters(const Report& report) {
  Doubles all;
  for (const Output& output : report.outputs) {
    if (output.name != "parameters") continue;
    const Doubles values = output.to_vector<double>();
    all.insert(all.end(), values.begin(), values.end());
  }
  EXPECT_FALSE(all.empty());
  return all;
}

class Training : public ::testing::TestWithParam<std::string> {
 protected:
  static Doubles parameters_in(const Report& report) {
    if (GetParam() == "pipeline") return joined_parameters(report);
    if (GetParam() != "moe") return output_of(report, "parameters");
    Doubles all = joined_parameters(report);
    for (const double value : output_of(report, "router")) all.push_back(value);
    return all;
  }
};

const auto name_of_workload = [](const auto& test) { return test.param; };
INSTANTIATE_TEST_SUITE_P(, Training,
                         ::testing::Values("ddp", "sharded_came", "pipeline", "moe", "elastic"),
                         name_of_workload);

TEST_P(Training, LowersItsLossInEveryDtype) {
  for (const std::string dtype : {"float16", "bfloat16", "float32"}) {
    if (is_sanitized && dtype != "float32") continue;  // Each takes seconds there.
    const Doubles loss = output_of(train(GetParam() + ", dtype: " + dtype, 2), "loss");
    ASSERT_EQ(loss.size(), 4U);
    EXPECT_LT(loss.back(), loss.front() / 2) << dtype;
  }
}

// 100 samples leave a short last batch, and at 64 ranks most have none in it.
TEST_P(Training, EndsWithinRoundingOfOneRankOnAnyNumber) {
  for (const auto& [dtype, tolerance] : {std::pair("float64", 1e-11), std::pair("float32", 2e-5)}) {
    const std::string workload =
        GetParam() + ", samples: 100, batch: 48, epochs: 2, dtype: " + dtype;
    const Report alone = train(workload, 1);
    for (const int ranks : {2, 3, 8, 64}) {
      if (is_sanitized && ranks != 3) continue;  // The others take a minute there.
      const Report together = train(workload, ranks);
      EXPECT_TRUE(are_near(parameters_in(together), parameters_in(alone), tolerance)) << ranks;
      EXPECT_TRUE(are_near(output_of(together, "loss"), output_of(alone, "loss"), tolerance));
    }
  }
}

using PlainDescent = Training;
INSTANTIATE_TEST_SUITE_P(, PlainDescent, ::testing::Values("ddp", "pipeline", "moe"),
                         name_of_workload);

// A small step of -lr g lowers the loss by lr |g|², which holds only for the true gradient.
TEST_P(PlainDescent, FollowsTheTrueGradient) {
  const auto after = [](const std::string& settings) {
    return train(GetParam() + ", samples: 20, dtype: float64, " + settings, 3);
  };
  const Doubles start = parameters_in(after("epochs: 1, lr: 1e-300"));
  const Doubles moved = parameters_in(after("epochs: 1, lr: 1e-7"));
  double squared_step = 0;
  for (std::size_t index = 0; index < start.size(); ++index)
    squared_step += std::pow(moved[index] - start[index], 2);

  const Doubles loss = output_of(after("epochs: 2, lr: 1e-7"), "loss");
  EXPECT_NEAR((loss[0] - loss[1]) / (squared_step / 1e-7), 1, 1e-4);
}

TEST(Ddp, GetsOneResultFromBucketsOfAnySize) {
  const std::string workload = "ddp, epochs: 1, bucket_bytes: ";
  const Report many = train(workload + "1", 2);
  const Report one = train(workload + "1MiB", 2);
  EXPECT_EQ(output_of(many, "parameters"), output_of(one, "parameters"));
  EXPECT_GT(many.events, one.events);
}

TEST(ShardedCame, GetsOneResultFromEveryMeshAndOptimizerShard) {
  const std::string workload =
      "sharded_came, samples: 64, epochs: 2, hidden: 5, dtype: float64, decay_rate: 0.8";
  const Doubles alone = output_of(train(workload, 1), "parameters");
  for (const std::string mesh : {"model_parallel: 1, opt_shard: 3", "model_parallel: 6",
                                 "model_parallel: 3, opt_shard: 1", "model_parallel: 2"})
    EXPECT_TRUE(
        are_near(output_of(train((workload + ", ") += mesh, 6), "parameters"), alone, 1e-11))
        << mesh;
}

TEST(Pipeline, KeepsNoMoreMicrobatchesThanThereAreStagesAhead) {
  const Report report = train("pipeline, samples: 64, epochs: 1, microbatches: 3", 5);
  Doubles in_flight;
  for (int rank = 0; rank < 5; ++rank) in_flight.push_back(output_of(report, "in_flight", rank)[0]);
  EXPECT_EQ(in_flight, (Doubles{3, 3, 3, 2, 1}));
}

TEST(Moe, RoutesEverySampleOnceAndUnevenly) {
  const Report report = train("moe, samples: 90, epochs: 1, experts: 3", 4);
  Doubles routed;
  for (int rank = 0; rank < 4; ++rank) routed.push_back(output_of(report, "routed", rank)[0]);
  EXPECT_EQ(routed[0] + routed[1] + routed[2], 90);
  EXPECT_NE(routed[0], routed[1]);
  EXPECT_EQ(routed[3], 0);
}

const std::string short_elastic = "elastic, samples: 48, batch: 16, epochs: 2, checkpoint_every: 2";
constexpr int short_elastic_calls = 117;

std::string crash_of(int rank, int call) {
  return "timeout: 30s\nfaults: [{crash: {rank: " + std::to_string(rank) +
         ", during_call: " + std::to_string(call) + "}}]\n";
}

TEST(Elastic, EndsWithTheSameBitsWhereverACrashRestartsIt) {
  const Report undisturbed = train(short_elastic, 3);
  double latest_resumption = 0;
  for (int call = 1; call <= short_elastic_calls; call += is_sanitized ? 58 : 1) {
    const Report report = train(short_elastic, 3, crash_of(call % 3, call) + "restarts: 1");
    ASSERT_EQ(report.restarts.size(), 1U) << call;
    ASSERT_EQ(output_of(report, "parameters"), output_of(undisturbed, "parameters")) << call;
    ASSERT_EQ(output_of(report, "loss"), output_of(undisturbed, "loss")) << call;
    latest_resumption = std::max(latest_resumption, output_of(report, "resumed_at")[0]);
  }
  EXPECT_GE(latest_resumption, 4);
}

TEST(Elastic, GoesOnWithFewerRanksIfItCannotRestart) {
  const std::string workload = short_elastic + ", dtype: float64";
  const Doubles undisturbed = output_of(train(workload, 3), "parameters");
  for (int call = 1; call <= short_elastic_calls; call += is_sanitized ? 58 : 1) {
    const Report report = train(workload, 3, crash_of(call % 3, call));
    ASSERT_EQ(report.faults.size(), 1U) << call;
    ASSERT_TRUE(are_near(output_of(report, "parameters", (call + 1) % 3), undisturbed, 1e-11))
        << call;
  }
}

TEST(Elastic, SurvivesAHangAndThenACrash) {
  const std::string workload = short_elastic + ", dtype: float64";
  const Report report = train(workload, 4,
                              "timeout: 30s\nfaults: [{hang: {rank: 0, during_call: 50}},"
                              " {crash: {rank: 3, during_call: 90}}]");
  EXPECT_EQ(report.faults.size(), 2U);
  EXPECT_TRUE(are_near(output_of(report, "parameters", 1),
                       output_of(train(workload, 1), "parameters"), 1e-11));
}

TEST(Elastic, LetsARankThatThawsTooLateEnd) {
  const Report report = train(
      short_elastic, 3, "timeout: 30s\nfaults: [{hang: {rank: 2, during_call: 50, for: 100s}}]");
  EXPECT_EQ(report.outputs.back().rank, 1);
}

TEST(Workloads, NameAFlippedBitInACountOrACheckpoint) {
  const std::string flip = "{corrupt: {from: 0, to: 1}}";
  const std::string flip_on_resuming =
      "{crash: {rank: 1, at: 4ms}}, {corrupt: {from: 0, to: 1, at: 1s, for: 1s}}";
  for (const auto& [workload, faults] :
       {std::pair(std::string("moe, samples: 16, epochs: 1"), flip), std::pair(short_elastic, flip),
        std::pair(short_elastic, flip_on_resuming)}) {
    Scenario scenario = scenario_of(workload, 2, "restarts: 1\nfaults: [" + faults + "]");
    for (std::uint64_t seed = 0; seed < (is_sanitized ? 1U : 40U); ++seed) {
      scenario.options.seed = seed;
      const Report report = run(scenario.options, scenario.program);
      EXPECT_TRUE(contains(report.to_text(), "corruption")) << workload << ", seed " << seed;
    }
  }
}

TEST(Elastic, GivesUpAfterItsRegroups) {
  const Scenario scenario = scenario_of(short_elastic + ", regroups: 0", 3, crash_of(1, 20));
  EXPECT_TRUE(has_only(run(scenario.options, scenario.program), "rank_lost", {1}));
}

TEST(NaiveMeanVar, OverflowsAndTurnsNegativeBesideTheStableForm) {
  const Scenario scenario = load_scenario(RANKSIM_SOURCE_DIR "/scenarios/naive_mean_var.yaml");
  const Report report = run(scenario.options, scenario.program);
  ASSERT_EQ(report.findings.size(), 2U) << report.to_text();
  EXPECT_TRUE(contains(report.findings[0].message, "the variance of feature 1 is -2.133"));
  EXPECT_EQ(report.findings[1].kind, "overflow");
  EXPECT_EQ(output_of(report, "naive")[0], HUGE_VAL);
  // Values spread evenly over 0.5 have a variance of 1/48.
  EXPECT_TRUE(are_near(output_of(report, "stable"), {1.0 / 48, 1.0 / 48}, 0.01));
}

TEST(NaiveMeanVar, FailsOnAnOverflowAlone) {
  const Scenario scenario = scenario_of("naive_mean_var, means: 300", 2);
  EXPECT_TRUE(contains(run(scenario.options, scenario.program).to_text(), "feature 0 is nan"));
}

TEST(NaiveMeanVar, IsRightWhereTheDtypeHasRoomToSpare) {
  for (const std::string average : {"true", "false"}) {
    const Report report = train("naive_mean_var, dtype: float64, means: 3, average: " + average, 3);
    EXPECT_TRUE(are_near(output_of(report, "naive"), output_of(report, "stable"), 1e-13));
  }
}

TEST(TrainingParameters, ThatAreBadAreRefusedWhenTheFileIsRead) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"ddp, batch: 0", "batch: expected a whole number from 1 to"},
      {"ddp, lr: -1", "lr: expected a finite number above 0"},
      {"ddp, dtype: int8", "dtype: expected float16, bfloat16, float32 or float64, got int8"},
      {"ddp, epoch: 2", "did you mean 'epochs'"},
      {"sharded_came, model_parallel: 4", "model_parallel: expected a divisor of the 6 ranks"},
      {"sharded_came, opt_shard: 2", "or a divisor of the 3 data-parallel ranks, got 2"},
      {"sharded_came, weight_decay: nan", "weight_decay: expected a finite number"},
      {"elastic, hidden: 4000, features: 4000", "checkpoint fits the store's 8 MiB"},
      {"naive_mean_var, means: []", "means: expected 1 finite number or more"}};
  for (const auto& each : cases)
    EXPECT_ERROR(scenario_of(each.first, 6), ScenarioError, each.second);
}

}  // namespace
}  // namespace ranksim::tests
