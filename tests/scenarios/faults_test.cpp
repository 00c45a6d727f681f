#include <nlohmann/json.hpp>
#include <ranksim/scenario.hpp>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

Options options_of(const std::string& text) {
  return parse_scenario("ranks: 16\n" + text, "f.yaml").options;
}

std::string fault_read_from(const std::string& text) {
  return options_of("faults:\n- " + text).faults.at(0).to_string();
}

TEST(FaultText, SpellsOutAnyNumberOfRanges) {
  EXPECT_EQ(Fault::partition({0, 2, 4, 6, 8, 10, 12, 14, 15, 17}).to_string(),
            "partition: {ranks: [0, 2, 4, 6, 8, 10, 12, 14-15, 17]}");
}

TEST(ScenarioFaults, AreWrittenAsTheyAreReadInTextAndInJson) {
  const std::vector<Fault> faults{
      Fault::crash(3).during_call(1),
      Fault::hang(0).at(1500us).lasting(2s),
      Fault::host_down(1).before_call(2),
      Fault::slow(2, 2.5).at_event(40),
      Fault::partition({9, 2, 3, 4}, true).at(1234567ns),
      Fault::reset(1, 2),
      Fault::link(0, 1, {.latency = 3ms, .bandwidth = 1.25e9, .loss = 0.01}),
      Fault::corrupt(2, 1),
      Fault::nan(15),
      Fault::store_down().lasting(1min),
      Fault::random(2, {Fault::Kind::nan, Fault::Kind::link})};
  for (const Fault& fault : faults) {
    EXPECT_EQ(fault_read_from(fault.to_string()), fault.to_string());
    const auto written = nlohmann::json::parse(Report{.faults = {fault}}.to_json())["faults"][0];
    EXPECT_EQ(fault_read_from(written.dump()), fault.to_string());
  }
  EXPECT_EQ(faults[4].to_string(), "partition: {ranks: [2-4, 9], one_way: true, at: 1234567ns}");
  EXPECT_TRUE(contains(Report{.faults = {faults[0]}}.to_json(),
                       R"("faults":[{"crash":{"rank":3,"during_call":1}}])"));
}

TEST(ScenarioFaults, MayBeBareOrHaveTheirTimingBesideThem) {
  EXPECT_EQ(fault_read_from("store_down"), "store_down: {}");
  EXPECT_EQ(fault_read_from("random"), "random: {count: 1}");
  EXPECT_EQ(fault_read_from("{hang: {rank: 1, for: 5 s}, at: 2ms}"),
            "hang: {rank: 1, at: 2ms, for: 5s}");
  EXPECT_EQ(fault_read_from("link: {between: 4-5, loss: 5%}"),
            "link: {between: [4, 5], loss: 0.05}");
}

TEST(ScenarioFaults, ThatAreWrongAreRefusedAtTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"crsh: {rank: 1}", "f.yaml:3: there is no fault 'crsh'; did you mean 'crash'?"},
      {"crash: {rank: 16}", "f.yaml:3: rank: expected"},
      {"crash", "needs the key 'rank'"},
      {"crash: {rank: 1, during: 2}", "has no key 'during'"},
      {"crash: {rank: 1, at: 5}", "a duration with a unit"},
      {"crash: {rank: 1, at: 1s, during_call: 2}", "takes 'at' or 'during_call', not both"},
      {"{crash: {rank: 1, at: 1s}, before_call: 2}", "has a start already"},
      {"{crash: {rank: 1}, hang: {rank: 2}}", "has no key 'hang'"},
      {"crash: {rank: 1, for: 1s}", "f.yaml:3: crash: a dead process cannot heal"},
      {"host_down: {host: 2}", "a host from 0 to 1, at 8 ranks each, got 2"},
      {"reset: {between: [1, 2, 3]}", "two ranks"},
      {"link: {between: [1, 2], loss: 5}", "a share from 0 to 1"},
      {"random: {kinds: [crash, random]}", "kinds: there is no 'random'"},
      {"[crash]", "a fault, such as"}};
  for (const auto& each : cases)
    EXPECT_ERROR(fault_read_from(each.first), ScenarioError, each.second);
}

TEST(ScenarioFaults, CountTheStepsCallsAndNotThoseThatMakeItsGroups) {
  const Scenario scenario = parse_scenario(
      "{ranks: 2, groups: {both: all}, steps: [barrier, barrier], faults: [crash: {rank: 1, "
      "during_call: 2}]}",
      "f.yaml");

  EXPECT_TRUE(contains(run(scenario.options, scenario.program).to_text(),
                       "crashed in barrier #2 on world"));
}

TEST(ScenarioChecks, AreAddedAndDroppedInAnyOfThreeSpellings) {
  for (const std::string checks : {"{add: precision, drop: [pairing]}",
                                   "{precision: true, pairing: false}", "[precision, -pairing]"}) {
    const Options options = options_of("restarts: 2\nchecks: " + checks);
    EXPECT_EQ(options.checks.add, std::vector<std::string>{"precision"});
    EXPECT_EQ(options.checks.drop, std::vector<std::string>{"pairing"});
    EXPECT_EQ(options.restarts, 2);
  }
  EXPECT_ERROR(options_of("checks: [precison]"), ScenarioError, "did you mean 'precision'?");
  EXPECT_ERROR(options_of("checks: {drop: deadlock}"), ScenarioError, "'deadlock' is always on");
  EXPECT_ERROR(options_of("checks: [pairing, -pairing]"), ScenarioError, "both added and dropped");
}

}  // namespace
}  // namespace ranksim::tests
