#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

TEST(Partition, IsTheCauseAndItsRanksTheCulprits) {
  for (const bool one_way : {false, true}) {
    const Fault cut = Fault::partition({2, 3}, one_way);
    for (const Fault& fault : {cut, cut.at(1500us), cut.before_call(1), cut.during_call(2)}) {
      for (const Duration timeout : {Duration(30s), no_timeout})
        expect_only({.ranks = 6, .timeout = timeout, .faults = {fault}}, summing(3), "network",
                    {2, 3});
    }
  }
}

TEST(Partition, ThatHealsInTimeLosesNoByte) {
  const Fault cut = Fault::partition({2, 3}).lasting(5s);
  for (const Fault& fault : {cut, cut.at(1ms), cut.during_call(2)})
    EXPECT_GT(expect_none({.ranks = 6, .faults = {fault}}, summing(3)).virtual_time, 5s);
}

RANK_TEST(Partition, OneWayLetsItsRanksHearButNotBeHeard,
          {.faults = {Fault::partition({1}, true).at(1s).lasting(5s)}}) {
  if (self.rank() == 1) self.compute(1ms);
  Socket socket =
      self.rank() == 0 ? self.net().listen(5000).accept() : self.net().connect({"host0", 5000});
  self.compute(2s);

  send_value(socket, self.rank());

  EXPECT_EQ(recv_value<int>(socket), 1 - self.rank());
  EXPECT_EQ(self.now() >= 6s, self.rank() == 0);
}

TEST(Partition, IsTheCauseOfAWaitForAKeyThatItsRankHasSet) {
  const Program program = [](Rank& self) {
    self.store().ping();
    self.compute(2s);
    if (self.rank() == 1) return self.store().set("ready", "");
    self.store().get("ready");
  };
  expect_only({.faults = {Fault::partition({1}).at(1s)}}, program, "network", {1});
}

TEST(Reset, FailsTheCallThatNeedsTheConnection) {
  const Fault reset = Fault::reset(1, 2);
  for (const Fault& fault : {reset, reset.at(1800us), reset.before_call(2), reset.during_call(2)})
    expect_only({.ranks = 4, .faults = {fault}}, summing(3), "network", {1, 2});
}

TEST(Reset, StrikesOnceUnlessItLasts) {
  const auto resets_under = [](const Fault& fault) {
    int resets = 0;
    run_test({.faults = {fault}}, [&](Rank& self) {
      const Listener listener = self.net().listen(5000 + self.rank());
      for (int turn = 0; turn < 5; ++turn) {
        self.compute(1s);
        if (self.rank() == 0) continue;
        Socket socket = self.net().connect({"host0", 5000});
        try {
          send_value(socket, 1);
        } catch (const NetworkError& error) {
          EXPECT_TRUE(contains(error.what(), "reset"));
          ++resets;
        }
      }
      self.compute(1s);
    });
    return resets;
  };

  EXPECT_EQ(resets_under(Fault::reset(0, 1)), 1);
  EXPECT_EQ(resets_under(Fault::reset(0, 1).lasting(3500ms)), 3);
}

/// How long rank 0 takes to send a megabyte to `to`, at 1 s.
Duration time_to_send(const Fault& fault, int to = 1) {
  Duration taken{};
  run_test({.ranks = 3, .cluster = {.jitter = 0.0}, .faults = {fault}}, [&](Rank& self) {
    const Tensor tensor = self.full({250'000}, self.rank());
    self.compute(1s - self.now());
    if (self.rank() == 0) self.world().send(tensor, to);
    if (self.rank() != to) return;
    self.world().recv(tensor, 0);
    taken = self.now() - 1s;
    EXPECT_EQ(ints_of(tensor), Ints(250'000, 0));
  });
  return taken;
}

TEST(Link, SlowsOnlyItsOwnPairAndOnlyUntilItHeals) {
  const Fault narrow = Fault::link(1, 0, {.bandwidth = 1e6});

  EXPECT_NEAR(std::chrono::duration<double>(time_to_send(narrow)).count(), 1.0, 0.01);
  EXPECT_LT(time_to_send(narrow, 2), 1ms);
  EXPECT_LT(time_to_send(narrow.lasting(1100ms)), 110ms);
  EXPECT_GT(time_to_send(Fault::link(0, 1, {.latency = 50ms})), 100ms);
}

TEST(Link, TurnsLossIntoDelayAndNeverIntoMissingBytes) {
  EXPECT_GE(time_to_send(Fault::link(0, 1, {.loss = 0.3})), 200ms);
  EXPECT_GE(time_to_send(Fault::link(0, 1, {.loss = 1}).lasting(3s)), 2s);
}

TEST(Link, IsTheCauseOfATimeout) {
  for (const LinkFault& change :
       {LinkFault{.latency = 1min}, LinkFault{.bandwidth = 1}, LinkFault{.loss = 1}}) {
    expect_only({.ranks = 4, .timeout = 10s, .faults = {Fault::link(1, 2, change).before_call(2)}},
                summing(3), "network", {1, 2});
  }
}

TEST(Network, ThatIsTooSlowForTheTimeoutHasNoCulprit) {
  const Program program = [](Rank& self) {
    self.world().all_reduce(self.meta({std::int64_t{1} << 40U}));
  };

  EXPECT_TRUE(contains(expect_only({.timeout = 1s}, program, "network", {}), "all have come"));
}

const Program using_the_store_at_2s = [](Rank& self) {
  self.store().set("key", "kept");
  self.compute(2s);
  self.store().get("key");
  self.world().barrier();
};

TEST(StoreDown, IsTheCauseForAQueryALookupOrTheStart) {
  for (const Duration timeout : {Duration(30s), Duration(1h)}) {
    for (const Fault& fault :
         {Fault::store_down(), Fault::store_down().at(1s), Fault::store_down().before_call(1)})
      expect_only({.ranks = 3, .timeout = timeout, .faults = {fault}}, using_the_store_at_2s,
                  "store_lost", {});
  }
  expect_only({.store = StoreHost::rank0, .faults = {Fault::store_down().at(1s)}},
              using_the_store_at_2s, "store_lost", {});
}

TEST(StoreDown, DoesNotStopCallsBetweenRanksThatKnowEachOther) {
  expect_none({.ranks = 4, .faults = {Fault::store_down().before_call(2)}}, summing(3));
}

TEST(StoreDown, ThatHealsOnlyDelaysTheStartOrALookup) {
  const Fault outage = Fault::store_down().lasting(3s);
  for (const Fault& fault : {outage, outage.at(100us), outage.before_call(1)})
    EXPECT_GT(expect_none({.ranks = 4, .faults = {fault}}, summing(2)).virtual_time, 3s);
}

RANK_TEST(StoreDown, ComesBackWithItsKeysForANewConnection,
          {.faults = {Fault::store_down().at(1s).lasting(5s)}}) {
  self.store().set("key", "kept");
  self.compute(2s);

  EXPECT_THROW(self.store().get("key"), NetworkError);
  EXPECT_EQ(self.store().get("key"), "kept");
  EXPECT_GT(self.now(), 6s);
}

TEST(Backlog, ThatOverflowsBlamesItsOwnerUnderEveryPolicy) {
  const Program storm = [](Rank& self) {
    if (self.rank() == 0) {
      const Listener listener = self.net().listen(5000, 2);
      self.compute(1h);
      return;
    }
    self.compute(1ms);
    Socket socket = self.net().connect({"host0", 5000}, {.timeout = 10s});
    self.compute(1ms);
    send_value(socket, 1);
  };
  for (const BacklogOverflow policy :
       {BacklogOverflow::drop, BacklogOverflow::refuse, BacklogOverflow::reset}) {
    const std::string text =
        expect_only({.ranks = 6, .cluster = {.overflow = policy}}, storm, "network", {0});
    EXPECT_TRUE(contains(text, "it holds 2\n    it took 2 connections, and turned away 3 ranks"));
  }
}

TEST(Port, InUseNamesItsOwnerTheGapAndWhoWentAstray) {
  const Program program = [](Rank& self) {
    if (self.rank() == 0) {
      self.compute(1ms);
      self.net().listen(5000);
      self.compute(3s);
      self.net().listen(5000);
    }
    self.compute(1s * self.rank());
    if (self.rank() == 2) self.net().connect({"host0", 5000});
    if (self.rank() != 1) return;
    const Listener listener = self.net().listen(5000);
    self.compute(1min);
  };
  const std::string text =
      expect_only({.ranks = 3, .cluster = {.start_skew = 0s}}, program, "network", {0});

  EXPECT_TRUE(contains(text, "rank 0 cannot listen on port 5000 of host0, which rank 1 has"));
  EXPECT_TRUE(contains(text, "it was free for anyone until rank 1 took it at 1 s"));
  EXPECT_TRUE(contains(text, "rank 2 then connected to it, and reached rank 1"));
}

TEST(Network, BlamesTheCutAndNotAHarmlessOrBygoneFault) {
  const Fault cut = Fault::partition({3}).at(2s);
  const Program program = [](Rank& self) {
    summing(2)(self), self.compute(1s), summing(1)(self), self.compute(3s), summing(1)(self);
  };

  expect_only({.ranks = 4, .faults = {Fault::link(0, 1, {.latency = 20us}), cut}}, program,
              "network", {3});
  expect_only({.ranks = 4, .restarts = 1, .faults = {Fault::reset(0, 1).before_call(2), cut}},
              program, "network", {3});
}

TEST(Network, IsTheCauseWhenRankZerosStoreIsOutOfReach) {
  for (const LinkFault& change : {LinkFault{.loss = 1}, LinkFault{.latency = 1h}})
    expect_only({.store = StoreHost::rank0, .faults = {Fault::link(0, 1, change)}}, summing(1),
                "network", {0, 1});
}

TEST(StoreDown, ThatIsLongOverIsNotBlamedForAWrongKey) {
  const Program program = [](Rank& self) {
    self.compute(100s);
    if (self.rank() == 0) self.store().get("typo");
  };
  expect_only({.ranks = 3, .faults = {Fault::store_down().at(1s).lasting(1s)}}, program,
              "unmatched_call", {0});
}

TEST(Port, ThatNobodyServesBlamesThoseWhoDialIt) {
  const Program program = [](Rank& self) {
    std::optional<StoreServer> server;
    if (self.rank() == 0) server.emplace(StoreServerOptions{.port = 5000});
    const StoreClient store({"localhost", 5000}, {.count_as_worker = true});
    if (server) server->wait_for_workers(4);
    self.world().barrier();
  };
  expect_only({.ranks = 4, .cluster = {.ranks_per_host = 2}}, program, "network", {2, 3});
}

TEST(Polling, IntoTheLimitIsTracedToTheFault) {
  const Program for_a_call = [](Rank& self) {
    const Work work = self.world().barrier_async();
    while (!work.done()) self.compute(100ms);
  };
  const Program for_a_key = [](Rank& self) {
    while (!self.store().check({"ready"})) self.compute(100ms);
  };
  const auto under = [](const Fault& fault) {
    return Options{.ranks = 3, .timeout = no_timeout, .faults = {fault}, .limits = {.time = 5s}};
  };

  expect_only(under(Fault::hang(1)), for_a_call, "rank_lost", {1});
  expect_only(under(Fault::partition({1}).during_call(1)), for_a_call, "network", {1});
  expect_only(under(Fault::crash(1)), for_a_key, "rank_lost", {1});
}

}  // namespace
}  // namespace ranksim::tests
