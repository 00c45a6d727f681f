#include "tests/pictures/trace.hpp"

#include <set>

#include "harness/pictures/pictures.hpp"
#include "harness/pictures/recorder.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

const Fault crash = Fault::crash(3).during_call(4);

TEST(Trace, HasAProcessForEachRankAndALaneForEachGroup) {
  const Trace trace(training({.ranks = 3}, 2));
  std::set<std::string> lanes;
  for (const Entry& entry : trace.entries) lanes.insert(entry.process + "/" + entry.thread);
  EXPECT_EQ(lanes, (std::set<std::string>{"rank 0/program", "rank 0/world", "rank 1/program",
                                          "rank 1/world", "rank 2/program", "rank 2/world"}));
  ASSERT_EQ(trace.of("compute").size(), 6U);
  for (const Entry& compute : trace.of("compute")) EXPECT_EQ(compute.end - compute.begin, 100'000);
  const json arguments = trace.named("all_reduce #2 on world").at(0).whole.at("args");
  EXPECT_EQ(arguments.at("note"), "4 elements of float32, avg, 'grad'");
  EXPECT_TRUE(contains(arguments.at("source").get<std::string>(), "subjects.cpp:"));
  EXPECT_LT(arguments.at("event"), arguments.at("last_event"));
}

/// Rank 1 never joins, so the first of rank 0's calls holds up the others.
Subject stuck_queue(Duration timeout) {
  return {{.timeout = timeout}, [](Rank& self) {
            if (self.rank() == 1) self.store().get("nothing");
            std::vector<Work> works;
            for (int call = 0; call < 3; ++call) {
              works.push_back(self.world().barrier_async());
              self.compute(1ms);
            }
            works.back().wait();
          }};
}

/// Two groups with one name are busy at once.
Subject namesakes() {
  return {{}, [](Rank& self) {
            ProcessGroup one = *self.world().split(0, 0);
            ProcessGroup other = *self.world().split(0, 0);
            one.set_label("twin");
            other.set_label("twin");
            Work first = one.barrier_async();
            self.compute(5us);
            other.barrier();
            first.wait();
          }};
}

TEST(Trace, SlicesNestOnEachThread) {
  for (const Subject& subject :
       {medley(), namesakes(), stuck_queue(1s), stuck_queue(no_timeout), crossed_groups(),
        overlapping_streams(), crossed_streams(1s), crossed_streams(no_timeout), racing_kernels(3),
        training({.ranks = 4, .restarts = 1, .faults = {crash}}, 5),
        training({.ranks = 4, .schedule = Schedule::priority}, 5)}) {
    const std::vector<Entry> slices =
        Trace(subject).where([](const Entry& entry) { return entry.phase == "X"; });
    EXPECT_FALSE(slices.empty());
    for (const Entry& one : slices) {
      for (const Entry& other : slices) {
        EXPECT_FALSE(one.tid == other.tid && one.begin < other.begin && other.begin < one.end &&
                     one.end < other.end)
            << one.whole << other.whole;
      }
    }
  }
}

TEST(Trace, AFlowLeadsFromEachSendToItsReceive) {
  const Trace trace({{}, [](Rank& self) {
                       for (int size = 1; size <= 3; ++size) {
                         if (self.rank() == 0) self.world().send(self.zeros({size}), 1);
                         if (self.rank() == 1) self.world().recv(self.zeros({size}), 0);
                       }
                     }});
  ASSERT_EQ(trace.flows().size(), 3U);
  for (const auto& [from, to] : trace.flows()) {
    EXPECT_EQ(from.name, "send to rank 1 on world");
    EXPECT_EQ(to.name, "recv from rank 0 on world");
    EXPECT_EQ(from.whole.at("args").at("note"), to.whole.at("args").at("note"));
  }
}

TEST(Trace, ACollectivesFlowsLeadFromTheLastRankToArrive) {
  const Trace trace(training({.ranks = 6, .faults = {Fault::slow(4, 10)}}, 2));
  ASSERT_EQ(trace.flows().size(), 2U * 5);
  for (const auto& [from, to] : trace.flows()) {
    EXPECT_EQ(from.process, "rank 4");
    EXPECT_NE(to.process, "rank 4");
    EXPECT_EQ(from.name, to.name);
  }
}

TEST(Trace, ABatchIsOneSliceAndAPollingLoopIsAnother) {
  const Trace trace(medley());
  EXPECT_EQ(trace.named("batch of 2 on world").size(), 4U);
  EXPECT_EQ(trace.named("message").size(), 2U * 4);
  EXPECT_EQ(trace.named("poll all_reduce #2 on world").size(), 4U);
  EXPECT_EQ(trace.named("wait for the key 'ready'").size(), 4U);
  EXPECT_TRUE(trace.named("all_reduce #3 on world").at(0).whole.at("args").contains("queued_for"));
}

TEST(Trace, MarksTheFaultAndTheFirstCause) {
  const Trace trace(training({.ranks = 4, .faults = {crash}}, 5));
  const std::vector<Entry> causes = trace.named("first cause: rank_lost");
  ASSERT_EQ(causes.size(), 2U);
  EXPECT_EQ(causes[0].process, "job");
  EXPECT_EQ(causes[1].process, "rank 3");
  const std::vector<Entry> failed = trace.where([&](const Entry& entry) {
    return entry.whole.contains("args") &&
           entry.whole.at("args").value("last_event", 0U) == trace.report.findings[0].event;
  });
  ASSERT_EQ(failed.size(), 1U);
  EXPECT_EQ(failed[0].name, "all_reduce #4 on world (failed)");

  const Entry fault = trace.named(crash.to_string()).at(0);
  const Entry cut_off = trace.named("all_reduce #4 on world (never finished)").at(0);
  EXPECT_EQ(cut_off.process, "rank 3");
  EXPECT_EQ(cut_off.end, fault.begin);
  EXPECT_EQ(trace.named("crashed").at(0).begin, fault.begin);
  EXPECT_EQ(causes[0].begin, fault.begin);
  EXPECT_LT(causes[0].begin, failed[0].end);
}

TEST(Trace, OpenSpansEndWithTheRun) {
  const Trace trace(stuck_queue(no_timeout));
  for (const char* const name : {"barrier #1 on world", "barrier #3 on world",
                                 "wait for barrier #3 on world", "wait for the key 'nothing'"}) {
    EXPECT_EQ(trace.named(name + std::string(" (never finished)")).at(0).end,
              trace.report.virtual_time.count());
  }
  EXPECT_EQ(trace.of("queued").size(), 2U);
  EXPECT_TRUE(trace.flows().empty());
}

TEST(Trace, NothingCrossesARestart) {
  const Trace trace(training({.ranks = 4, .restarts = 1, .faults = {crash}}, 5));
  const std::int64_t restart = trace.named("restart 1").at(0).begin;
  EXPECT_EQ(trace.named("crashed").at(0).end, restart);
  EXPECT_EQ(trace.named("first cause: rank_lost").size(), 2U);
  EXPECT_EQ(trace.flows().size(), 3U * (3 + 5));
  for (const auto& [from, to] : trace.flows()) EXPECT_EQ(from.begin < restart, to.begin < restart);
}

TEST(Trace, AHangThatHealsHasAnEnd) {
  const Trace trace(training({.faults = {Fault::hang(1).before_call(2).lasting(3s)}}, 3));
  for (const Entry& span : {trace.named("hung").at(0), trace.of("in_force").at(0)})
    EXPECT_EQ(span.end - span.begin, 3'000'000'000);
}

TEST(Trace, ShowsWhomTheScheduleHeldBack) {
  std::size_t held = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Trace trace(training({.ranks = 4, .seed = seed, .schedule = Schedule::priority}, 3));
    for (const Entry& span : trace.of("held")) EXPECT_LT(span.begin, span.end);
    held += trace.of("held").size();
  }
  EXPECT_GT(held, 0U);
}

TEST(Trace, DrawsARealRun) {
  const Trace trace(training({.backend = Backend::tcp}, 3));
  EXPECT_EQ(trace.of("compute").size(), 6U);
  EXPECT_EQ(trace.of("collective").size(), 6U);
  EXPECT_EQ(trace.of("scope").size(), 6U);
}

TEST(Trace, KeepsHostileLabelsAsText) {
  const std::string_view valid = hostile_text.substr(0, hostile_text.size() - 2);
  EXPECT_EQ(Trace(hostile()).of("scope").at(0).name, std::string(valid) + "\uFFFD\uFFFD");
}

TEST(Trace, ALongRunKeepsItsTroubleAndItsEndAndSaysSo) {
  Subject subject = training({.faults = {Fault::nan(1).before_call(100)}}, 400);
  subject.spans_max = 120;
  const Trace trace(subject);
  const std::size_t kept = trace
                               .where([](const Entry& entry) {
                                 return entry.phase == "X" && entry.category != "caveat";
                               })
                               .size();
  EXPECT_EQ(kept, 120U);
  for (const int step : {97, 99, 101, 399})
    EXPECT_EQ(trace.named("step " + std::to_string(step)).size(), 2U) << step;
  for (const int step : {0, 200}) EXPECT_TRUE(trace.named("step " + std::to_string(step)).empty());

  std::size_t left_out = 0;
  const std::string_view start = "Left out: ";
  for (const Entry& caveat : trace.of("caveat")) {
    if (caveat.name.starts_with(start)) left_out += std::stoul(caveat.name.substr(start.size()));
  }
  EXPECT_EQ(kept + left_out, 2U * 3 * 400);
  EXPECT_EQ(trace.root.at("otherData").at("caveats").size(), trace.of("caveat").size());
  const Entry step = trace.named("step 99").at(0);
  const Entry cause = trace.named("first cause: non_finite").at(0);
  EXPECT_TRUE(step.begin <= cause.begin && cause.begin <= step.end);
}

TEST(Trace, SaysSoIfItSawOnlyPartOfTheRun) {
  const Report report{.findings = {{.kind = "exception", .event = 7}}, .ranks = 2, .events = 9};
  const harness::Timeline timeline = harness::Recorder(report.ranks).timeline(report);
  EXPECT_TRUE(contains(json::parse(harness::write_chrome_trace(timeline, report)).dump(),
                       "only the first 0 of the run's 9 events"));
}

TEST(Trace, DrawingLeavesTheRunAsItIs) {
  const Subject subject = crossed_groups();
  const Drawing drawing = draw(subject);
  EXPECT_EQ(drawing.report.to_json(), run(subject.options, subject.program).to_json());
  EXPECT_EQ(drawing.trace, draw(subject).trace);
  EXPECT_EQ(drawing.page, draw(subject).page);
}

}  // namespace
}  // namespace ranksim::tests
