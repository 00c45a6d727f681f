#include <set>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using Kind = Fault::Kind;

TEST(RandomFaults, FireInNearlyEverySeedAndReplayAsWhatTheyPicked) {
  std::set<std::string> picks;
  std::set<Kind> kinds;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Options options{.ranks = 4, .seed = seed, .timeout = 10s, .faults = {Fault::random()}};
    const Report report = run(options, summing(5));
    ASSERT_EQ(report.faults.size(), 1) << report.to_text();
    picks.insert(report.faults[0].to_string());
    kinds.insert(report.faults[0].kind());

    options.faults = report.faults;
    ASSERT_EQ(run(options, summing(5)).digest, report.digest) << report.to_text();
  }
  EXPECT_GT(picks.size(), 100);
  EXPECT_GE(kinds.size(), 5);
}

TEST(RandomFaults, KeepToTheirKindsCountAndDuration) {
  const Fault fault = Fault::random(3, {Kind::hang, Kind::partition}).lasting(1s);
  const Report report = expect_none({.ranks = 4, .faults = {fault}}, summing(5));

  ASSERT_EQ(report.faults.size(), 3);
  for (const Fault& pick : report.faults) {
    EXPECT_TRUE(pick.kind() == Kind::hang || pick.kind() == Kind::partition);
    EXPECT_EQ(pick.terms().duration, 1s);
  }
}

TEST(RandomFaults, OfEveryKindAtOnceAreNeverBlamedOnTheProgram) {
  const std::vector<Kind> kinds{Kind::crash,     Kind::hang,  Kind::host_down, Kind::slow,
                                Kind::partition, Kind::reset, Kind::link,      Kind::store_down};
  std::size_t findings = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const Report report = run({.ranks = 6,
                               .seed = seed,
                               .timeout = seed % 3 == 0 ? no_timeout : 2s,
                               .cluster = {.ranks_per_host = 2},
                               .store = static_cast<StoreHost>(seed % 2),
                               .faults = {Fault::random(3, kinds)}},
                              summing(4));
    for (const Finding& finding : report.findings)
      ASSERT_FALSE(finding.faults.empty()) << report.to_text();
    findings += report.findings.size();
  }
  EXPECT_GT(findings, 100U);
}

TEST(UnfiredFault, IsAWarningThatSaysWhy) {
  const std::vector<std::pair<Fault, std::string>> cases{
      {Fault::crash(1).during_call(3),
       "crash: {rank: 1, during_call: 3} never fired: rank 1 made only 2 calls"},
      {Fault::hang(0).at(1h), "the run ended at 2."},
      {Fault::store_down().at_event(100'000), "the run had"},
      {Fault::corrupt(0, 3), "rank 0 sent no tensor data straight to rank 3"},
      {Fault::reset(0, 2), "the two had no connection"}};
  for (const auto& [fault, reason] : cases) {
    const Report report = run({.ranks = 4, .faults = {fault}}, summing(2));
    ASSERT_TRUE(has_only(report, "unfired_fault", {}));
    EXPECT_TRUE(report.passed());
    EXPECT_TRUE(report.faults.empty());
    EXPECT_TRUE(contains(report.findings[0].message, reason));
    EXPECT_EQ(report.findings[0].sites.at(0).file, __FILE__);
  }
}

TEST(UnfiredFault, ChangesNothingElseOfTheRun) {
  EXPECT_EQ(run({.ranks = 4, .faults = {Fault::crash(0).at(1h)}}, summing(2)).digest,
            run({.ranks = 4}, summing(2)).digest);
}

TEST(Fault, ThatCannotFitTheRunIsRefused) {
  const std::vector<std::pair<Fault, std::string>> cases{
      {Fault::crash(2), "crash: expected a rank from 0 to 1, got 2"},
      {Fault::crash(0).lasting(1s), "a dead process cannot heal"},
      {Fault::hang(0).lasting(0s), "a duration above 0"},
      {Fault::hang(0).at(-1s), "a time of 0 or more"},
      {Fault::nan(0).before_call(0), "count from 1"},
      {Fault::host_down(1), "a host from 0 to 0"},
      {Fault::slow(0, 0.5), "a finite factor of 1 or more, got 0.5"},
      {Fault::partition({}), "1 rank or more"},
      {Fault::reset(1, 1), "got rank 1 twice"},
      {Fault::link(0, 1, {}), "a latency, a bandwidth or a loss"},
      {Fault::link(0, 1, {.loss = 2}), "a loss from 0 to 1"},
      {Fault::random(0), "a count from 1"},
      {Fault::random(1, {Kind::crash}).lasting(1s), "kinds that can heal"}};
  for (const auto& each : cases)
    EXPECT_ERROR(run({.faults = {each.first}}, summing(1)), UsageError, each.second);
  EXPECT_ERROR(std::ignore = Fault::crash(0).at(1s).during_call(1), UsageError,
               "expected one start");
}

}  // namespace
}  // namespace ranksim::tests
