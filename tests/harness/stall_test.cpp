#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

/// A stall must get one verdict, whether it ends in timeouts or stands still, and on any seed.
class Stall : public ::testing::TestWithParam<Duration> {
 protected:
  static Report expect_verdict(int ranks, std::string_view kind, const Ints& culprits,
                               const std::function<void(Rank&)>& program) {
    Report report;
    for (std::uint64_t seed = 0; seed < 20 && !HasFailure(); ++seed) {
      report = run({.ranks = ranks, .seed = seed, .timeout = GetParam()}, program);
      EXPECT_TRUE(has_only(report, kind, culprits));
    }
    return report;
  }
};

INSTANTIATE_TEST_SUITE_P(, Stall, ::testing::Values(Duration(10min), no_timeout),
                         [](const auto& test) {
                           return test.param == no_timeout ? "no_timeout" : "timeout";
                         });

TEST_P(Stall, SaysWhereEachRankWaits) {
  const int line = __LINE__;
  const Report report = expect_verdict(4, "deadlock", {3}, [](Rank& self) {
    const auto scope = self.scope("step 1");
    if (self.rank() < 3) self.world().barrier();
    self.store().get("ready");
  });

  const std::vector<FindingSite>& sites = report.findings.at(0).sites;
  ASSERT_EQ(sites.size(), 4);
  EXPECT_EQ(sites[0].file, __FILE__);
  EXPECT_EQ(sites[0].line, line + 3);
  EXPECT_EQ(sites[3].line, line + 4);
  EXPECT_TRUE(contains(report.to_text(), "ranks 0-2: waiting in barrier #1 on world, in 'step 1'"));
  EXPECT_TRUE(contains(report.to_text(), "rank 3: waiting for the key 'ready'"));
}

TEST_P(Stall, SendsThatBothComeFirstDeadlockAtAnySize) {
  for (const int count : {1, 2'000'000}) {
    expect_verdict(3, "deadlock", {0, 1}, [&](Rank& self) {
      if (self.rank() < 2) self.world().send(self.meta({count}), 1 - self.rank());
      self.world().barrier();
    });
  }
}

TEST_P(Stall, AsyncSendsAheadOfTheirReceivesDeadlockOutsideABatch) {
  const Report report = expect_verdict(2, "deadlock", {0, 1}, [](Rank& self) {
    const Work sending = self.world().send_async(self.zeros({1}), 1 - self.rank());
    self.world().recv(self.zeros({1}), 1 - self.rank());
  });
  EXPECT_TRUE(
      contains(report.to_text(), "waiting in send to rank 1 on world, which is ahead of its recv"));
}

TEST_P(Stall, GroupsTakenInOppositeOrderBlameTheSmallerSide) {
  const Report report = expect_verdict(4, "deadlock", {3}, [](Rank& self) {
    const ProcessGroup other = self.world().subgroup({0, 1, 2, 3}).set_label("experts");
    (self.rank() == 3 ? other : self.world()).barrier();
  });
  EXPECT_TRUE(
      contains(report.to_text(), "rank 3 waits in barrier #1 on group 'experts' for ranks 0-2"));
}

TEST_P(Stall, ARankThatReturnsEarlyIsTheCulprit) {
  for (const int leaver : {0, 2, 4}) {
    expect_verdict(5, "unmatched_call", {leaver}, [&](Rank& self) {
      for (int step = self.rank() == leaver ? 1 : 0; step < 3; ++step)
        self.world().all_reduce(self.zeros({1}));
    });
  }
}

TEST_P(Stall, SoIsOneThatMakesACallTooMany) {
  expect_verdict(4, "unmatched_call", {0}, [](Rank& self) {
    if (self.rank() == 0) self.world().barrier();
    self.world().barrier();
  });
}

TEST_P(Stall, ACallThatNobodyWaitsForIsStillUnmatched) {
  expect_verdict(3, "unmatched_call", {0}, [](Rank& self) {
    if (self.rank() == 0) const Work dropped = self.world().barrier_async();
  });
}

TEST_P(Stall, NoCollectiveFinishesByLeavingItsDataInABuffer) {
  // The data goes from `source` to the other rank, which is stuck in a send.
  using Collective = std::function<void(Rank&, const ProcessGroup&, int source)>;
  const std::vector<Collective> collectives{
      [](Rank& self, auto& world, int source) { world.broadcast(self.zeros({1}), source); },
      [](Rank& self, auto& world, int source) { world.reduce(self.zeros({1}), 1 - source); },
      [](Rank& self, auto& world, int source) {
        world.scatter(self.zeros({1}), self.zeros({2}), source);
      },
      [](Rank& self, auto& world, int source) {
        world.gather(self.zeros({2}), self.zeros({1}), 1 - source);
      },
      [](Rank& self, auto& world, int source) {
        world.all_gather({self.zeros({1 - source}), self.zeros({source})},
                         self.zeros({self.rank() == source ? 1 : 0}));
      }};
  for (const Collective& collective : collectives) {
    for (const int source : {0, 1}) {
      expect_verdict(2, "deadlock", {0, 1}, [&](Rank& self) {
        const ProcessGroup world = self.world();
        world.barrier();
        if (self.rank() != source) world.send(self.zeros({1}), source);
        collective(self, world, source);
        if (self.rank() == source) world.recv(self.zeros({1}), 1 - source);
      });
    }
  }
}

TEST_P(Stall, AFailedCheckElsewhereDoesNotHideADeadlock) {
  const Report report = run({.ranks = 3, .timeout = GetParam()}, [](Rank& self) {
    if (self.rank() == 2) return self.fail("unrelated");
    self.compute(1s);
    self.world().send(self.zeros({1}), 1 - self.rank());
  });
  ASSERT_EQ(report.findings.size(), 2);
  EXPECT_EQ(report.findings[1].kind, "deadlock");
}

TEST_P(Stall, ATimeoutThatWasCaughtEarlierDoesNotColourIt) {
  expect_verdict(3, "deadlock", {0, 1}, [](Rank& self) {
    if (self.rank() == 2) {
      error_of<TimeoutError>([&] { self.store().get("optional", {.timeout = 1ms}); });
      return;
    }
    self.compute(1s);
    self.world().send(self.zeros({1}), 1 - self.rank());
  });
}

TEST(Rendezvous, ARankThatInheritsAPortDoesNotGetItsLastOwnersData) {
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    const Report report = run({.ranks = 3, .seed = seed}, [](Rank& self) {
      if (self.rank() == 0) self.world().send(self.zeros({1}), 1);
      if (self.rank() == 2) self.world().recv(self.zeros({1}), 0);
    });
    ASSERT_FALSE(report.passed()) << "seed " << seed;
  }
}

TEST_P(Stall, AKeyThatNobodyIsLeftToSetIsUnmatched) {
  expect_verdict(3, "unmatched_call", {1}, [](Rank& self) {
    if (self.rank() == 1) self.store().get("never");
  });
}

TEST_P(Stall, RanksThatWaitForOneThatThrewAreItsVictims) {
  const Report report = expect_verdict(4, "exception", {2}, [](Rank& self) {
    self.world().barrier();
    if (self.rank() == 2) throw std::out_of_range("no batch left");
    self.world().barrier();
  });
  EXPECT_EQ(report.findings.at(0).message, "rank 2: std::out_of_range: no batch left");
  EXPECT_TRUE(contains(report.to_text(), "waiting in barrier #2 on world"));
}

TEST(LateRank, IsOneThatWasStillBusyAtTheTimeout) {
  const Report report = run({.ranks = 8, .timeout = 60s}, [](Rank& self) {
    if (self.rank() == 0) self.compute(98s);
    self.world().barrier();
  });
  EXPECT_TRUE(has_only(report, "late_rank", {0}));
  EXPECT_TRUE(contains(report.to_text(), "rank 0: computing, for another 38 s"));
}

TEST(LateRank, IsStillFoundIfItsPeersTidyUpBeforeTheyRethrow) {
  const Report report = run({.ranks = 4, .timeout = 1s}, [](Rank& self) {
    if (self.rank() == 3) self.compute(5s);
    try {
      self.world().barrier();
    } catch (const CommError&) {
      self.store().add("failed", 1);
      self.compute(10s);
      throw;
    }
  });
  EXPECT_TRUE(has_only(report, "late_rank", {3}));
}

TEST(LateRank, IsFoundByRanksThatPollIntoTheTimeout) {
  const Report report = run({.ranks = 4, .limits = {.events = 20'000}}, [](Rank& self) {
    if (self.rank() == 3) self.compute(1h);
    const Work work = self.world().barrier_async();
    while (!work.done()) {
    }
    work.wait();
  });
  EXPECT_TRUE(has_only(report, "late_rank", {3}));
}

TEST(HandledError, IsNoFindingAndDoesNotColourALaterOne) {
  const auto program = [](Rank& self, bool then_deadlocks) {
    if (self.rank() == 0) self.compute(2s);
    error_of<TimeoutError>([&] { self.store().get("optional", {.timeout = 1s}); });
    self.world().barrier();
    if (then_deadlocks) self.world().recv(self.zeros({1}), 1 - self.rank());
  };
  EXPECT_TRUE(run({}, [&](Rank& self) { program(self, false); }).findings.empty());
  EXPECT_TRUE(has_only(run({}, [&](Rank& self) { program(self, true); }), "deadlock", {0, 1}));
}

TEST(UncaughtCommError, OfASocketIsANetworkFinding) {
  const Report report = run({}, [](Rank& self) {
    if (self.rank() == 1) self.net().connect({"host0", 9});
    self.world().barrier();
  });
  EXPECT_TRUE(has_only(report, "network", {1}));
}

TEST(UncaughtCommError, OfAStoreThatLeftWithRankZeroIsStoreLost) {
  const Report report = run({.ranks = 3, .store = StoreHost::rank0}, [](Rank& self) {
    if (self.rank() == 0) return;
    self.compute(1s);
    self.store().add("late", 1);
  });
  EXPECT_TRUE(has_only(report, "store_lost", {0}));
}

TEST(Limit, EndsEndlessPolling) {
  const auto poll = [](Rank& self) {
    while (self.rank() == 1 && !self.store().check({"never"})) self.compute(10ms);
  };
  const Report by_events = run({.limits = {.events = 1000}}, poll);
  const Report by_time = run({.limits = {.time = 2s}}, poll);

  EXPECT_TRUE(has_only(by_events, "limit", {1}));
  EXPECT_TRUE(contains(by_events.to_text(), "after 1000 events (limits.events)"));
  EXPECT_TRUE(has_only(by_time, "limit", {1}));
  EXPECT_LE(by_time.virtual_time, 2s);
}

TEST(Limit, BlamesTheRankThatLoopsAndNotThoseThatWaitForIt) {
  const Report report = run({.ranks = 3, .limits = {.events = 1000}}, [](Rank& self) {
    while (self.rank() == 2) self.compute(1ms);
    self.world().barrier();
  });
  EXPECT_TRUE(has_only(report, "limit", {2}));
}

TEST(Limit, EndsLoopsInWhichNoTimePasses) {
  const std::vector<std::function<void(Rank&)>> turns{
      [](Rank& self) { self.world().barrier(); },
      [](Rank& self) {
        self.world().abort(), error_of<BackendError>([&] { self.world().barrier(); });
      },
      [](Rank& self) { self.compute(0s); },
      [](Rank& self) { self.now(); },
      [](Rank& self) { self.zeros({1}); },
      [](Rank& self) { self.net().listen(); }};
  for (const auto& turn : turns) {
    const Report report = run({.ranks = 1, .limits = {.events = 1000}}, [&](Rank& self) {
      while (true) turn(self);
    });
    EXPECT_TRUE(has_only(report, "limit", {0}));
  }
}

}  // namespace
}  // namespace ranksim::tests
