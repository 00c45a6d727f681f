#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

TEST(Hang, ShowsAsATimeoutAndNeverAsAReset) {
  run_test({.ranks = 4, .timeout = 30s, .faults = {Fault::hang(2).during_call(2)}}, [](Rank& self) {
    self.world().barrier();

    EXPECT_THROW(self.world().all_reduce(self.zeros({1024})), TimeoutError);
    EXPECT_GE(self.now(), 30s);
  });
}

TEST(Hang, IsTheCauseWithOrWithoutATimeout) {
  const Fault hang = Fault::hang(1);
  for (const Fault& fault :
       {hang, hang.at(1500us), hang.before_call(2), hang.during_call(2).lasting(1h)}) {
    expect_only({.ranks = 4, .timeout = 30s, .faults = {fault}}, summing(3), "rank_lost", {1});
    if (!fault.terms().duration)
      expect_only({.ranks = 4, .timeout = no_timeout, .faults = {fault}}, summing(3), "rank_lost",
                  {1});
  }
}

TEST(Hang, ThatHealsInTimeOnlyDelaysTheExactResult) {
  const auto events =
      static_cast<std::int64_t>(run({.ranks = 3, .sockets_only = true}, summing(2)).events);
  for (std::int64_t event = 1; event < events / 2; ++event) {
    const Report report =
        run({.ranks = 3, .faults = {Fault::hang(1).at_event(event).lasting(5s)}}, summing(2));
    ASSERT_TRUE(has_no_finding(report)) << event;
    ASSERT_GT(report.virtual_time, 5s) << event;
  }
  expect_none({.ranks = 3, .faults = {Fault::hang(1).during_call(1).lasting(5s)}}, summing(2));
}

TEST(Hang, ThatHealsAfterItsOwnCallsDeadlineIsStillTheCause) {
  const Program program = [](Rank& self) {
    self.world().all_reduce(self.zeros({1024}), ReduceOp::sum,
                            {.timeout = self.rank() == 1 ? 1s : 1min});
  };
  expect_only({.faults = {Fault::hang(1).during_call(1).lasting(5s)}}, program, "rank_lost", {1});
}

RANK_TEST(Hang, LeavesTheKernelAcceptingConnections,
          {.faults = {Fault::hang(1).at(1ms).lasting(1s)}}) {
  if (self.rank() == 1) {
    Socket socket = self.net().listen(5000).accept();
    EXPECT_EQ(recv_value<int>(socket), 7);
    EXPECT_GT(self.now(), 1s);
  } else {
    self.compute(2ms);
    Socket socket = self.net().connect({"host0", 5000});
    send_value(socket, 7);
    EXPECT_LT(self.now(), 3ms);
  }
}

const Cluster pairs{.ranks_per_host = 2};

TEST(HostDown, LosesAllOfItsRanksAsOneCause) {
  const std::string text =
      expect_only({.ranks = 6, .cluster = pairs, .faults = {Fault::host_down(1).during_call(2)}},
                  summing(3), "rank_lost", {2, 3});

  EXPECT_TRUE(contains(text, "host1 went down with ranks 2-3"));
}

RANK_TEST(HostDown, AnswersNoConnect,
          {.ranks = 3, .cluster = pairs, .faults = {Fault::host_down(1).at(1ms)}}) {
  self.compute(2ms);

  EXPECT_THROW(self.net().connect({"host1", 5000}, {.timeout = 1s}), TimeoutError);
}

TEST(HostDown, HealsAndOverlapsWithAHang) {
  const Report report = expect_none({.ranks = 4,
                                     .cluster = pairs,
                                     .faults = {Fault::host_down(1).before_call(2).lasting(2s),
                                                Fault::hang(3).at(1s).lasting(3s)}},
                                    summing(3));

  EXPECT_GT(report.virtual_time, 4s);
}

RANK_TEST(Slow, StretchesOnlyTheWorkThatItCovers,
          {.faults = {Fault::slow(1, 4).at(3s).lasting(8s)}}) {
  self.compute(1s - self.now());

  self.compute(10s);

  EXPECT_EQ(self.now(), self.rank() == 1 ? 17s : 11s);
}

TEST(Slow, IsTheFaultBehindALateRank) {
  const std::string text = expect_only(
      {.ranks = 4, .timeout = 50ms, .faults = {Fault::slow(2, 100)}}, summing(2), "late_rank", {2});

  EXPECT_TRUE(contains(text, "fault: slow: {rank: 2, factor: 100}"));
}

TEST(Hang, IsTheCauseOfAStoreTimeoutThatItsRankWakesTo) {
  const Program program = [](Rank& self) { self.store().get("never"); };

  expect_only({.ranks = 1, .timeout = 5s, .faults = {Fault::hang(0).at(1s).lasting(1min)}}, program,
              "rank_lost", {0});
}

}  // namespace
}  // namespace ranksim::tests
