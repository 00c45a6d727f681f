#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <numeric>
#include <thread>

#include "tests/search/races.hpp"
#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

SearchOptions unshrunk(std::uint64_t seeds, Duration patience = 20s) {
  return {.seeds = seeds, .patience = patience, .shrink = false, .record_dir = ""};
}

/// A program whose rank 1 does `mischief` after a barrier, on the one seed that gives it `draw`.
Program on_one_seed(std::uint64_t seed, const std::function<void()>& mischief) {
  std::uint64_t draw = 0;
  run({.seed = seed}, [&](Rank& self) {
    if (self.rank() == 1) draw = self.random().next();
  });
  return [=](Rank& self) {
    self.world().barrier({.site = {"train.cpp", 7}});
    if (self.rank() == 1 && self.random().next() == draw) mischief();
    self.world().barrier();
  };
}

TEST(Explore, PassesWithTheReportOfItsLastRun) {
  const Exploration found = explore(
      {.ranks = 3, .seed = 100},
      [](Rank& self) { self.output("rank", self.full({1}, self.rank())); }, unshrunk(18));
  EXPECT_TRUE(has_no_finding(found));
  EXPECT_EQ(found.seed, first_wild_seed + 117);
  EXPECT_EQ(found.output(2, "rank").to_vector<int>(), Ints{2});
  EXPECT_TRUE(contains(found.to_text(), "explored 18 seeds, 3 of them twice: none had an error"));
}

TEST(Explore, GivesOneResultForAnyNumberOfJobs) {
  const auto with_jobs = [](int jobs) {
    return explore({.ranks = 6, .timeout = 1s, .faults = {Fault::random(2)}}, summing(3),
                   {.seeds = is_sanitized ? 12 : 60, .jobs = jobs, .record_dir = ""});
  };
  const Exploration alone = with_jobs(1);
  EXPECT_GT(alone.shrinking_runs, 0U);
  EXPECT_EQ(with_jobs(2).to_json(), alone.to_json());
  EXPECT_EQ(with_jobs(7).to_json(), alone.to_json());
}

TEST(Explore, GroupsFailuresByCauseAndCountsFaults) {
  const Program program = [](Rank& self) {
    self.world().barrier();
    if (self.rank() == 1) return;
    const std::uint64_t draw = self.random().below(3);
    if (draw == 0) self.fail("the loss went up");
    if (draw == 1) self.fail("the loss went down");
  };
  const Options options{.faults = {Fault::slow(0, 2), Fault::slow(1, 2), Fault::link(0, 1, {1ms})}};
  const Exploration found = explore(options, program, unshrunk(30));
  ASSERT_EQ(found.causes.size(), 2U);
  EXPECT_NE(found.causes[0].finding.sites.at(0).line, found.causes[1].finding.sites.at(0).line);
  EXPECT_EQ(found.causes[0].runs + found.causes[1].runs, found.failures);
  EXPECT_LT(found.failures, 30U);
  EXPECT_TRUE(contains(found.to_text(), "faults fired: 60 slow, 30 link"));
  for (const Cause& cause : found.causes) {
    Options again = options;
    again.seed = cause.seed;
    EXPECT_EQ(run(again, program).findings.at(0).message, cause.finding.message);
  }
}

TEST(Explore, VariesTheMixOfRandomFaults) {
  if (is_sanitized) GTEST_SKIP() << "it needs hundreds of runs";
  const Exploration found =
      explore({.ranks = 4, .timeout = 1s, .faults = {Fault::random()}}, summing(2), unshrunk(300));
  // The fixed mix would give about one NaN and 225 crashes.
  EXPECT_GE(found.faults_fired.size(), 8U);
  EXPECT_GE(found.faults_fired.at(Fault::Kind::nan), 8U);
  EXPECT_LT(found.faults_fired.at(Fault::Kind::crash), 150U);
}

TEST(Explore, VariesHowOftenReadsAreShort) {
  const auto short_reads = [](std::uint64_t seed) {
    int count = 0;
    run({.seed = seed}, [&](Rank& self) {
      std::array<std::byte, 64> bytes{};
      if (self.rank() == 0) {
        const Listener listener = self.net().listen(7000);
        Socket socket = listener.accept();
        self.compute(1s);
        for (int turn = 0; turn < 100; ++turn) count += socket.read(bytes) < bytes.size() ? 1 : 0;
      } else {
        self.compute(1ms);
        Socket socket = self.net().connect({"host0", 7000});
        send_string(socket, std::string(6400, 'x'));
      }
    });
    return count;
  };
  std::vector<int> counts(16);
  for (std::size_t turn = 0; turn < counts.size(); ++turn)
    counts[turn] = short_reads(first_wild_seed + turn);
  EXPECT_EQ(std::ranges::min(counts), 0);
  EXPECT_GT(std::ranges::max(counts), 35);
}

TEST(Explore, AnExpectedFindingNeedsOneSeedAndAnyOtherFailsIt) {
  const Race& race = planted_races().front();
  const Options expecting{.ranks = race.ranks, .expect = Expectation{race.finding}};
  const Exploration found = explore(expecting, race.program(false), unshrunk(40));
  EXPECT_TRUE(found.as_expected() && found.causes.at(0).expected);
  EXPECT_FALSE(explore(expecting, race.program(true), unshrunk(4)).as_expected());
  EXPECT_FALSE(explore({.ranks = race.ranks, .expect = Expectation{"deadlock"}},
                       race.program(false), unshrunk(40))
                   .as_expected());
}

TEST(Explore, ARankThatDiesCostsOneSeed) {
  const std::vector<std::pair<std::function<void()>, std::string>> deaths{
      {[] { std::raise(SIGSEGV); }, is_sanitized ? "rank 1" : "SIGSEGV"},
      {[] { std::abort(); }, "SIGABRT"},
      {[] { _exit(0); }, "status 0"}};
  for (const auto& [death, words] : deaths) {
    const Exploration found = explore({}, on_one_seed(4, death), unshrunk(12));
    EXPECT_EQ(std::tuple(found.seeds, found.failures, found.seed), std::tuple(12U, 1U, 4U));
    ASSERT_TRUE(has_only(found, "rank_lost", {1}));
    EXPECT_TRUE(contains(found.findings[0].message, words));
    EXPECT_TRUE(contains(found.to_text(), "train.cpp:7: rank 1: last seen here"));
  }
}

TEST(Explore, ARankThatSpinsOrSleepsForEverCostsOneSeed) {
  const std::function<void()> spin = [] {
    for (const volatile bool is_ready = false; !is_ready;) {
    }
  };
  for (const auto& stall : {spin, {[] { std::this_thread::sleep_for(1h); }}}) {
    const Exploration found = explore({}, on_one_seed(8, stall), unshrunk(12, 1s));
    EXPECT_EQ(std::tuple(found.seeds, found.failures, found.seed), std::tuple(12U, 1U, 8U));
    ASSERT_TRUE(has_only(found, "limit", {1}));
    EXPECT_TRUE(contains(found.to_text(), "rank 1 ran for 1 s of real time without a call"));
  }
}

TEST(Explore, EndsOnceManyRunsHaveSpun) {
  SearchOptions search = unshrunk(1000, 100ms);
  search.jobs = 8;
  const Exploration found = explore({.ranks = 1}, [](Rank&) { pause(); }, search);
  EXPECT_EQ(found.seeds, 20U);
  EXPECT_TRUE(contains(found.to_text(), "left out 980 more seeds"));
}

TEST(Explore, FindsAProgramThatReadsTheWallClock) {
  const Exploration found = explore(
      {.ranks = 3},
      [](Rank& self) {
        self.world().barrier();
        const auto now = std::chrono::steady_clock::now().time_since_epoch();
        if (self.rank() == 2) self.compute(now % 1min, {"train.cpp", 12});
      },
      unshrunk(1));
  ASSERT_TRUE(has_only(found, "nondeterminism", {2}));
  EXPECT_TRUE(contains(found.to_text(),
                       "first differ in event " + std::to_string(found.findings[0].event)));
  EXPECT_TRUE(contains(found.to_text(), "train.cpp:12: rank 2: began to compute"));
}

TEST(Explore, FindsAGlobalThatLeaksIntoTheDataOnly) {
  const Program program = [](Rank& self) {
    static int steps = 0;
    self.world().all_reduce(self.full({4}, self.rank() == 1 ? ++steps : 0));
  };
  const Exploration found = explore({}, program, unshrunk(16));
  EXPECT_EQ(found.failures, 2U);
  EXPECT_TRUE(has_only(found, "nondeterminism", {1}));
  EXPECT_TRUE(
      has_no_finding(explore({.checks = {.drop = {"nondeterminism"}}}, program, unshrunk(1))));
}

TEST(Explore, WritesARecordingOnlyIfItFailsOrIsAsked) {
  const ScratchFolder folder;
  const SearchOptions search{.seeds = 2, .record_dir = folder.path("failures")};
  EXPECT_EQ(explore({}, summing(1), search).recording, "");
  EXPECT_FALSE(std::filesystem::exists(search.record_dir));

  const Exploration failed = explore({.faults = {Fault::crash(1)}}, summing(1), search);
  EXPECT_TRUE(failed.recording.starts_with(search.record_dir));
  EXPECT_EQ(replay(failed.recording, summing(1)).digest, failed.digest);

  const Exploration asked = explore({}, summing(1), {.seeds = 2, .record = folder.path("last")});
  EXPECT_EQ(replay(folder.path("last"), summing(1)).digest, asked.digest);
}

constexpr std::uint16_t fixed_port = 5000;

/// Rank 1 lets rank 0 have a millisecond's start, which is enough unless rank 0 is held back.
Program with_a_head_start(const Program& first, const Program& second) {
  return [=](Rank& self) {
    self.world().barrier();
    self.compute(self.rank() == 0 ? 1ms : 2ms);
    (self.rank() == 0 ? first : second)(self);
  };
}

TEST(Explore, ExcusesNoRaceForAPort) {
  const Program listen = [](Rank& self) { self.net().listen(fixed_port); };
  const Program hold = [](Rank& self) {
    const Listener listener = self.net().listen(fixed_port);
    self.compute(1h);
  };
  const Program connect = [](Rank& self) { self.net().connect({"host0", fixed_port}); };
  for (const auto& [program, words] :
       {std::pair(with_a_head_start(listen, hold), "cannot listen"),
        std::pair(with_a_head_start(hold, connect), "where nobody listened")}) {
    ASSERT_TRUE(has_no_finding(run({}, program)));
    const Exploration found = explore({}, program, unshrunk(40));
    EXPECT_EQ(found.seeds_excused, 0U);
    EXPECT_TRUE(contains(found.to_text(), words));
  }
}

TEST(Explore, RefusesBadOptionsBeforeItRuns) {
  const Program idle = [](Rank&) {};
  EXPECT_ERROR(explore({}, idle, {.seeds = 0}), UsageError, "expected 1 seed or more");
  EXPECT_ERROR(explore({}, idle, {.jobs = -1}), UsageError, "jobs, got -1");
  EXPECT_ERROR(explore({}, idle, {.patience = 0s}), UsageError, "a patience above zero");
  EXPECT_ERROR(explore({}, idle, {.record = "/no/such/folder/x"}), UsageError, "cannot write it");
  EXPECT_ERROR(explore({.ranks = 0}, idle), UsageError, "expected ranks to be from 1");
  EXPECT_ERROR(explore({.backend = Backend::tcp}, idle), UsageError, "needs the emulator");
  EXPECT_ERROR(explore({}, {}), UsageError, "expected a program");
  EXPECT_TRUE(has_only(run({.ranks = 1}, [&](Rank&) { explore({}, idle); }), "usage", {0}));
}

TEST(PrioritySchedule, LetsARankFallFarBehindButFailsNoCall) {
  Duration longest{};
  for (std::uint64_t seed = 0; seed < (is_sanitized ? 10 : 100); ++seed) {
    const Report report = run(
        {.ranks = 4, .seed = seed, .timeout = 1s, .schedule = Schedule::priority}, [&](Rank& self) {
          self.compute(self.rank() == 0 ? 50ms : 0ms);
          if (self.rank() != 0) longest = std::max(longest, self.now());
          summing(5)(self);
        });
    ASSERT_TRUE(has_no_finding(report));
  }
  EXPECT_GE(longest, 50ms);
}

}  // namespace
}  // namespace ranksim::tests
