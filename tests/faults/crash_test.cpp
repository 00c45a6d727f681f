#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

RANK_TEST(Crash, GivesEverySurvivorAnErrorFromTheMiddleOfACall,
          {.ranks = 3, .timeout = 30s, .faults = {Fault::crash(2).during_call(1)}}) {
  const Tensor gradient = self.full({1024}, 1);

  EXPECT_THROW(self.world().all_reduce(gradient), CommError);
}

TEST(Crash, IsTheCauseWhicheverRankAndMoment) {
  for (const int rank : {0, 3, 7}) {
    const Fault crash = Fault::crash(rank);
    for (const Fault& fault :
         {crash, crash.at(2500us), crash.before_call(1), crash.during_call(4)}) {
      for (const Duration timeout : {Duration(30s), no_timeout})
        expect_only({.ranks = 8, .timeout = timeout, .faults = {fault}}, summing(4), "rank_lost",
                    {rank});
    }
  }
}

TEST(Crash, IsReportedWithItsVictimsItsLineAndItsFault) {
  const Report report = run({.ranks = 4, .faults = {Fault::crash(1).during_call(2)}}, summing(3));

  ASSERT_TRUE(has_only(report, "rank_lost", {1}));
  EXPECT_EQ(report.findings[0].victims, (Ints{0, 2, 3}));
  EXPECT_TRUE(contains(report.to_text(), "rank 1: crashed in all_reduce #2 on world"));
  EXPECT_TRUE(contains(report.to_text(), "  fault: crash: {rank: 1, during_call: 2}\n"));
}

/// Rank `victim` of four dies at each event in turn. Returns how many survivors finished and
/// failed.
std::pair<int, int> crash_at_every_event(Options options, int victim, int count) {
  std::pair<int, int> outcomes;
  int survivors_ended = 0;
  const Program program = [&](Rank& self) {
    const Tensor tensor = self.tensor(counting(count, 1000 * self.rank()), {count});
    try {
      self.world().all_reduce(tensor);
      const Ints sums = ints_of(tensor);
      for (int index = 0; index < count; ++index) {
        if (sums[static_cast<std::size_t>(index)] != 6000 + (4 * index))
          return self.fail("a wrong sum");
      }
      outcomes.first += self.rank() != victim ? 1 : 0;
    } catch (const CommError&) {
      outcomes.second += self.rank() != victim ? 1 : 0;
    }
    survivors_ended += self.rank() != victim ? 1 : 0;
  };
  options.sockets_only = true;
  const auto events = static_cast<std::int64_t>(run(options, program).events);
  outcomes = {};
  for (std::int64_t event = 1; event <= events && !::testing::Test::HasFailure(); ++event) {
    options.faults = {Fault::crash(victim).at_event(event)};
    survivors_ended = 0;
    const int failed_before = outcomes.second;
    const Report report = run(options, program);
    // If all the others got their sums, nobody has noticed that the victim never finished.
    EXPECT_TRUE(report.passed() ||
                (outcomes.second == failed_before && has_only(report, "rank_lost", {victim})))
        << "at event " << event << ":\n"
        << report.to_text();
    EXPECT_EQ(survivors_ended, 3) << "at event " << event;
  }
  return outcomes;
}

TEST(Crash, AtEveryEventOfAnAllReduceLeavesEachSurvivorTheExactResultOrAnError) {
  for (const Algorithm algorithm : {Algorithm::ring, Algorithm::tree}) {
    for (int victim = 0; victim < 4; ++victim) {
      // Small buffers make each transfer take several events.
      const Options options{.ranks = 4,
                            .seed = static_cast<std::uint64_t>(victim),
                            .timeout = 1s,
                            .algorithm = algorithm,
                            .cluster = {.ranks_per_host = 2, .socket_buffer = 128}};
      const auto [finished, failed] = crash_at_every_event(options, victim, 100);
      EXPECT_GT(finished, 0);
      EXPECT_GT(failed, 0);
    }
  }
}

/// Rank 1 crashes at 1 s, inside `blocked`, whose argument would then tell the store.
void expect_silence_after(const std::function<void(const std::function<void()>&)>& blocked) {
  const Report report = run_test(
      {.faults = {Fault::crash(1).at(1s)}, .expect = Expectation{"rank_lost"}}, [&](Rank& self) {
        if (self.rank() == 1) {
          blocked([&] {
            self.compute(2s);
            self.store().set("alive", "");
          });
        }
        self.compute(10s);
        EXPECT_FALSE(self.store().check({"alive"}));
      });
  EXPECT_EQ(report.faults.size(), 1);
}

TEST(Crash, SilencesARankInsideADestructor) {
  struct Guard {
    ~Guard() { (*on_exit)(); }
    const std::function<void()>* on_exit;
  };
  expect_silence_after([](const auto& speak) { const Guard guard{&speak}; });
  expect_silence_after([](const auto& speak) {
    const Guard guard{&speak};
    throw 1;
  });
}

TEST(Crash, SilencesARankInsideALoopThatCatchesEverything) {
  int caught = 0;
  expect_silence_after([&](const auto& speak) {
    while (caught < 3) {
      try {
        speak();
        return;
      } catch (...) {
        ++caught;
      }
    }
  });
  EXPECT_EQ(caught, 0);
}

RANK_TEST(Crash, ResetsItsSocketsDropsWhatItHadNotSentAndFreesItsPort,
          {.faults = {Fault::crash(1).at(10ms)}}) {
  if (self.rank() == 1) {
    const Listener listener = self.net().listen(5000);
    Socket socket = listener.accept();
    socket.write(std::as_bytes(std::span("held back")), true);
    self.compute(1h);
  }
  self.compute(1ms);
  Socket socket = self.net().connect({"host0", 5000});

  EXPECT_ERROR(recv_value<char>(socket), NetworkError, "reset");
  EXPECT_EQ(self.net().listen(5000).address().port, 5000);
}

TEST(Crash, ThatNobodyNoticesIsAnError) {
  const Program idle = [](Rank& self) { self.compute(1s); };

  expect_only({.faults = {Fault::crash(0).at(1ms)}}, idle, "rank_lost", {0});
  expect_only({.faults = {Fault::hang(1).at(1ms)}}, idle, "rank_lost", {1});
  expect_none({.restarts = 1, .faults = {Fault::crash(0).at(1ms)}}, idle);
  expect_only({.faults = {Fault::crash(0).at(1ms), Fault::hang(1)}}, idle, "rank_lost", {0, 1});
}

TEST(Crash, IsStillTheCauseAcrossGroupsAndThroughErrorsOfTheProgramsOwn) {
  // Only rank 1 talks to rank 0, and it gives up quietly.
  const Program quiet = [](Rank& self) {
    const auto first = self.world().new_group({0, 1});
    const auto second = self.world().new_group({1, 2});
    try {
      if (first) first->barrier();
    } catch (const CommError&) {
      return;
    }
    if (second) second->barrier();
  };
  const Options options{.ranks = 3, .faults = {Fault::crash(0).at(1ms)}};
  for (const Duration timeout : {Duration(10min), no_timeout}) {
    expect_only({.ranks = 3, .timeout = timeout, .faults = {Fault::crash(0).during_call(3)}}, quiet,
                "rank_lost", {0});
  }

  const Report report = run(options, [](Rank& self) {
    try {
      summing(3)(self);
    } catch (const CommError&) {
      throw std::runtime_error("training failed");
    }
  });
  EXPECT_TRUE(has_only(report, "rank_lost", {0}));
  EXPECT_TRUE(contains(report.to_text(), "std::runtime_error: training failed"));
}

TEST(Crash, DoesNotHideADeadlockThatCameFirst) {
  const Program both_send = [](Rank& self) { self.world().send(self.zeros({1}), 1 - self.rank()); };

  expect_only({.faults = {Fault::crash(1).at(5s)}}, both_send, "deadlock", {0, 1});
}

TEST(Crash, IsTheCauseOfAWaitForAKeyOrAStoreOrASocket) {
  const Options options{.ranks = 3, .timeout = 1min, .faults = {Fault::crash(0).at(1s)}};
  const Program key = [](Rank& self) {
    if (self.rank() == 0) self.compute(2s), self.store().set("ready", "");
    if (self.rank() == 1) self.store().get("ready");
  };
  expect_only(options, key, "rank_lost", {0});

  Options hosting = options;
  hosting.store = StoreHost::rank0;
  expect_only(hosting, key, "rank_lost", {0});

  for (const Duration delay : {500ms, 1500ms}) {
    const Program socket = [&](Rank& self) {
      if (self.rank() == 0) {
        const Listener listener = self.net().listen(5000);
        self.compute(1h);
      }
      self.compute(delay);
      Socket client = self.net().connect({"host0", 5000});
      recv_value<int>(client);
    };
    expect_only(options, socket, "rank_lost", {0});
  }
}

TEST(Crash, CountsABatchAsOneCall) {
  const Report report = run({.faults = {Fault::crash(1).before_call(2)}}, [](Rank& self) {
    self.world().batch([&] { self.world().barrier(), self.world().barrier(); });
    self.world().broadcast(self.zeros({1}), 0);
  });

  EXPECT_TRUE(contains(report.to_text(), "rank 1: crashed after issuing barrier #2 on world"));
}

}  // namespace
}  // namespace ranksim::tests
