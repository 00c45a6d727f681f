#include <map>
#include <set>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

/// Sums until that succeeds, and puts out the world's members and the sum.
void sum_with_recovery(Rank& self) {
  while (true) {
    try {
      const Tensor count = self.full({256}, 1);
      self.world().all_reduce(count);
      self.world().barrier();
      self.output("count", count.narrow(0, 1));
      self.output("members", self.tensor(self.world().members(), {self.world().size()}));
      return;
    } catch (const CommError&) {
      self.regroup();
    }
  }
}

void expect_survivors(const Report& report, const Ints& survivors) {
  for (const int rank : survivors) {
    EXPECT_EQ(report.output(rank, "members").to_vector<int>(), survivors);
    EXPECT_EQ(report.output(rank, "count").to_vector<std::size_t>()[0], survivors.size());
  }
}

TEST(Regroup, GivesTheSurvivorsOneGroupWhicheverRankIsLostAndHow) {
  for (const int lost : {0, 2, 4}) {
    Ints survivors = counting(5);
    std::erase(survivors, lost);
    for (const Fault& fault : {Fault::crash(lost).during_call(1), Fault::crash(lost).before_call(1),
                               Fault::hang(lost).during_call(1)}) {
      for (const StoreHost store : {StoreHost::external, StoreHost::rank0})
        expect_survivors(
            expect_none({.ranks = 5, .timeout = 10s, .store = store, .faults = {fault}},
                        [](Rank& self) {
                          // Until the store of rank 0 has sent its last reply of start-up.
                          self.compute(1ms);
                          sum_with_recovery(self);
                        }),
            survivors);
    }
  }
}

RANK_TEST(Regroup, ReplacesTheWorldAndKeepsTheRank,
          {.ranks = 3, .timeout = 1s, .faults = {Fault::crash(0)}}) {
  const int rank = self.rank();
  const ProcessGroup old_world = self.world();

  const ProcessGroup survivors = self.regroup();

  EXPECT_EQ(self.rank(), rank);
  EXPECT_EQ(survivors.rank(), rank - 1);
  EXPECT_EQ(self.world().members(), (Ints{1, 2}));
  EXPECT_THROW(old_world.barrier(), BackendError);
  EXPECT_EQ(survivors.split(0, 0).value_or(old_world).size(), 2);
}

RANK_TEST(Regroup, DoesNotWaitWhenAllAreThere, {.ranks = 4}) {
  for (int turn = 0; turn < 3; ++turn) self.regroup().barrier();

  EXPECT_EQ(self.world().size(), 4);
  EXPECT_LT(self.now(), 10ms);
}

TEST(Regroup, LeavesOutARankThatDiesInsideIt) {
  const Fault first = Fault::crash(3).during_call(1);
  for (const Fault& second :
       {Fault::crash(0).before_call(2), Fault::crash(0).during_call(2), Fault::hang(0).at(12s)})
    expect_survivors(
        expect_none({.ranks = 5, .timeout = 10s, .faults = {first, second}}, sum_with_recovery),
        {1, 2, 4});
}

TEST(Regroup, GivesAllTheSameGroupAtWhicheverEventAnotherRankDies) {
  std::map<int, Ints> groups;
  const Program program = [&](Rank& self) { groups[self.rank()] = self.regroup().members(); };
  Options options{.ranks = 4, .timeout = 1s, .faults = {Fault::crash(3)}};
  options.sockets_only = true;
  const auto events = static_cast<std::int64_t>(run(options, program).events);
  std::set<Ints> outcomes;
  for (const int second : {0, 1}) {
    for (std::int64_t event = 1; event <= events; ++event) {
      options.faults = {Fault::crash(3), Fault::crash(second).at_event(event)};
      groups.clear();
      const Report report = run(options, program);
      // A rank that dies once it is in the new world has not been made up for.
      ASSERT_TRUE(report.passed() ||
                  (groups.at(2).size() == 3 && has_only(report, "rank_lost", {second})))
          << event;
      ASSERT_EQ(groups.at(1 - second), groups.at(2)) << event;
      outcomes.insert(groups.at(2));
    }
  }
  EXPECT_EQ(outcomes, (std::set<Ints>{{0, 2}, {1, 2}, {0, 1, 2}}));
}

RANK_TEST(Regroup, GivesARankThatComesTooLateAnError,
          {.ranks = 3, .timeout = 1s, .faults = {Fault::hang(1).during_call(1).lasting(1min)}}) {
  EXPECT_THROW(self.world().all_reduce(self.zeros({256})), CommError);

  if (self.rank() == 1) {
    EXPECT_ERROR(self.regroup(), BackendError,
                 "rank 1 came too late, and ranks 0, 2 went on without it");
    EXPECT_THROW(self.regroup(), BackendError);
  } else {
    EXPECT_EQ(self.regroup().members(), (Ints{0, 2}));
  }
}

TEST(Regroup, ErrorOfARankLeftOutIsTracedToWhatHeldItUp) {
  expect_only({.ranks = 3, .timeout = 1s, .faults = {Fault::hang(1).during_call(1).lasting(1min)}},
              sum_with_recovery, "rank_lost", {1});
  const Options cut{.ranks = 3, .timeout = 1s, .faults = {Fault::partition({2}).during_call(1)}};
  expect_only(cut, sum_with_recovery, "network", {2});
  expect_survivors(run(cut, sum_with_recovery), {0, 1});
}

TEST(Regroup, EndsTheBlameOfTheLostRank) {
  const Program program = [](Rank& self) {
    sum_with_recovery(self);
    if (self.rank() == 1) self.store().get("never");
  };
  expect_only({.ranks = 4, .timeout = 1s, .faults = {Fault::crash(0).during_call(1)}}, program,
              "unmatched_call", {1});
}

TEST(Abort, FreesCallsThatWouldBlockForEver) {
  run_test({.ranks = 3, .timeout = no_timeout, .faults = {Fault::hang(2).before_call(2)}},
           [](Rank& self) {
             self.world().barrier();
             const Work work = self.world().all_reduce_async(self.zeros({8}));
             self.compute(1s);
             self.world().abort();

             EXPECT_THROW(work.wait(), BackendError);
           });
}

TEST(Abort, ByAWatchdogIsTracedToWhatTheCallWasWaitingFor) {
  const Program watchdog = [](Rank& self) {
    const Work work = self.world().barrier_async({.timeout = no_timeout});
    while (!work.done()) {
      if (self.now() > 1s) self.world().abort();
    }
    work.wait();
  };
  expect_only({.ranks = 3, .faults = {Fault::hang(2).before_call(1)}}, watchdog, "rank_lost", {2});
  expect_only({.ranks = 3, .faults = {Fault::partition({2}).during_call(1)}}, watchdog, "network",
              {2});
}

TEST(Abort, OfAGroupThatOthersStillNeedIsItsRanksDoing) {
  const Program program = [](Rank& self) {
    self.world().barrier();
    if (self.rank() != 1) return self.world().barrier();
    self.compute(1s);
    self.world().abort();
    self.compute(1s);
  };
  EXPECT_TRUE(
      contains(expect_only({.ranks = 3}, program, "exception", {1}), "rank 1 aborted world"));
}

TEST(FailedGroup, PairsNoLaterCall) {
  expect_none({.ranks = 3, .timeout = 1s, .faults = {Fault::crash(2).during_call(1)}},
              [](Rank& self) {
                EXPECT_THROW(self.world().all_reduce(self.zeros({8})), CommError);
                EXPECT_THROW(self.world().broadcast(self.zeros({1 + self.rank()}), 0), CommError);
              });
}

TEST(Regroup, WorksAroundRanksThatDiedBeforeTheyHadAnAddress) {
  for (int lost = 0; lost < 7; ++lost) {
    Ints survivors = counting(8);
    std::erase_if(survivors, [&](int rank) { return rank == lost || rank == 7; });
    // A survivor's address comes late too, while the lookup of a dead rank's is still open.
    const std::vector<Fault> faults{Fault::crash(lost), Fault::crash(7),
                                    Fault::hang(survivors.back()).lasting(5s)};
    expect_survivors(expect_none({.ranks = 8, .timeout = 10s, .faults = faults}, sum_with_recovery),
                     survivors);
  }
}

TEST(Lookup, OfADeadRankHoldsUpNoOther) {
  const Options options{.ranks = 3, .faults = {Fault::crash(1), Fault::hang(2).lasting(1s)}};
  expect_none(options, [](Rank& self) {
    std::optional<GroupWork> doomed;
    if (self.rank() == 0) doomed = self.world().subgroup_async({0, 1});
    self.world().subgroup({0, 2});
    if (self.now() > 2s) self.fail("held up");
    if (doomed) {
      EXPECT_THROW(doomed->wait(), TimeoutError);
    }
  });
}

TEST(Regroup, ThatIsTriedAgainStillWaitsForTheOthers) {
  expect_none({.ranks = 4, .timeout = 1min, .faults = {Fault::store_down().at(2s).lasting(1s)}},
              [](Rank& self) {
                if (self.rank() >= 2) self.compute(10s);
                if (self.rank() < 2) {
                  EXPECT_THROW(self.regroup(), NetworkError);
                }
                if (self.regroup().size() != 4) self.fail("some were left out");
              });
}

TEST(Regroup, DoesNotMakeACulpritOfTheRankThatCallsIt) {
  const Program program = [](Rank& self) {
    self.world().barrier();
    if (self.rank() < 2) return self.compute(1min), self.world().barrier();
    EXPECT_THROW(self.world().subgroup({2, 3}), CommError);
    self.regroup();
  };
  expect_only({.ranks = 4, .timeout = 1s, .faults = {Fault::crash(3).before_call(2)}}, program,
              "rank_lost", {3});
}

TEST(FailedGroup, ExcusesAReplicaThatOnlyOneRankGotToOffer) {
  expect_none({}, [](Rank& self) {
    if (self.rank() == 0) return self.expect_replicated(self.world(), self.zeros({1}));
    EXPECT_THROW(self.world().barrier(), CommError);
  });
}

TEST(Regroup, BlamesARankThatWasTooBusyToCome) {
  const Program program = [](Rank& self) { self.compute(1s), self.regroup(); };
  const std::string text = expect_only({.ranks = 3, .timeout = 1s, .faults = {Fault::slow(1, 100)}},
                                       program, "late_rank", {1});

  EXPECT_TRUE(contains(text, "fault: slow"));
}

}  // namespace
}  // namespace ranksim::tests
