#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

TEST(Pairing, IsTwoLabelsInOneCall) {
  const auto reducing = [](const std::string& odd_label) -> Program {
    return [=](Rank& self) {
      self.world().all_reduce(self.zeros({4}).set_label(self.rank() == 2 ? odd_label : "fc1"));
    };
  };

  EXPECT_TRUE(contains(
      expect_only({.ranks = 4}, reducing("fc2"), "pairing", {2}),
      "all_reduce #1 on world paired different tensors: 'fc1' on ranks 0-1, 3; 'fc2' on rank 2"));
  expect_none({.ranks = 4}, reducing(""));
}

TEST(Pairing, IsAnErrorOnceTwoTensorsHaveChangedPlaces) {
  const Program swapped = [](Rank& self) {
    const bool is_odd = self.rank() == 2;
    self.world().all_reduce(self.zeros({4}).set_label(is_odd ? "fc2" : "fc1"));
    self.world().all_reduce(self.zeros({4}).set_label(is_odd ? "fc1" : "fc2"));
  };
  EXPECT_TRUE(contains(run({.ranks = 4}, swapped).to_text(), "error[pairing]"));
}

TEST(Pairing, ComparesASendWithItsReceiveAndEachPartOfACoalescedCall) {
  const Program transfer = [](Rank& self) {
    if (self.rank() == 0) self.world().send(self.zeros({1}).set_label("activations"), 1);
    if (self.rank() == 1) self.world().recv(self.zeros({1}).set_label("gradients"), 0);
  };
  const Program coalesced = [](Rank& self) {
    self.world().all_reduce_coalesced(
        {self.zeros({1}).set_label("a"), self.zeros({1}).set_label(self.rank() == 0 ? "c" : "b")});
  };

  expect_only({}, transfer, "pairing", {0, 1});
  expect_only({.ranks = 3}, coalesced, "pairing", {0});
}

TEST(Pairing, LeavesTheTwoSidesOfAGatherOrScatterApart) {
  expect_none({}, [](Rank& self) {
    const Tensor whole = self.zeros({2}).set_label("whole");
    const Tensor part = self.zeros({1}).set_label("part");
    self.world().gather(whole, part, 0);
    self.world().scatter(part, whole, 0);
  });
}

const Options restarted{.restarts = 1, .faults = {Fault::crash(0).at(5s)}};

TEST(StaleKey, IsNewsThatAnEarlierAttemptLeft) {
  const auto meeting = [](bool has_own_key) -> Program {
    return [=](Rank& self) {
      const Store store =
          self.store().with_prefix(std::to_string(has_own_key ? self.attempt() : 0));
      if (self.rank() == 0) self.compute(1s), store.set("id", "x");
      if (self.rank() == 1) store.wait({"id"});
      self.compute(10s);
    };
  };

  EXPECT_TRUE(
      contains(expect_only(restarted, meeting(false), "stale_key", {1}),
               "read 'x' from the key '0/id' in attempt 1, which rank 0 wrote in attempt 0"));
  expect_none(restarted, meeting(true));
}

TEST(StaleKey, IsAValueThatItsWriterWasAboutToReplace) {
  const Program program = [](Rank& self) {
    if (self.rank() == 0) self.compute(1s), self.store().set("id", "x");
    if (self.rank() == 1 && self.attempt() == 1) self.store().get("id");
    self.compute(10s);
  };
  expect_only(restarted, program, "stale_key", {1});
}

TEST(StaleKey, IsACounterThatABarrierInherits) {
  const Program program = [](Rank& self) {
    self.compute(1s * self.rank());
    self.store().add("arrived", 1);
    while (self.store().add("arrived", 0) < 2) self.compute(100ms);
    self.compute(10s);
  };
  expect_only(restarted, program, "stale_key", {0, 1});
}

TEST(StaleKey, IsNotACheckpointNorACountOfLaunches) {
  expect_none(restarted, [](Rank& self) {
    self.store().add("launches", 1);
    error_of<TimeoutError>([&] { self.store().get("checkpoint", {.timeout = 1ms}); });
    self.world().barrier();
    if (self.rank() == 0) self.store().set("checkpoint", "weights");
    self.compute(10s);
  });
}

TEST(Nondeterminism, NamesTheFirstEventThatDiffers) {
  int leaked = 0;
  const Program leaking = [&](Rank& self) {
    self.world().barrier();
    if (self.rank() == 1) self.compute(1ms * ++leaked);
  };
  const Options twice{.checks = {.add = {"nondeterminism"}}};

  EXPECT_TRUE(
      contains(expect_only(twice, leaking, "nondeterminism", {1}), "rank 1: began to compute"));
  expect_none({.ranks = 3,
               .restarts = 1,
               .faults = {Fault::random(1, {Fault::Kind::crash})},
               .checks = twice.checks},
              summing(3));
}

TEST(Nondeterminism, IsFoundLateInALongRun) {
  const auto message_for = [](int leaking_step) {
    int leaked = 0;
    const Report report = run({.ranks = 1, .checks = {.add = {"nondeterminism"}}}, [&](Rank& self) {
      for (int step = 0; step < leaking_step + 1000; ++step)
        self.compute(step == leaking_step ? 1ms * ++leaked : 1ms);
    });
    return report.findings.at(0).message;
  };
  EXPECT_TRUE(contains(message_for(69'000), "first differ in event 138004"));
  if (is_sanitized) return;
  EXPECT_TRUE(contains(message_for(600'000), "first differ in the 32 events up to event 1200032"));
}

TEST(Evidence, OfRanksOutOfStepIsTheCallThatTheCulpritsMadeFromAnotherLine) {
  const int line = __LINE__;
  const Program program = [](Rank& self) {
    if (self.rank() == 0) self.world().barrier();  // This difference is harmless.
    if (self.rank() != 0) self.world().barrier();
    if (self.rank() == 2) self.world().barrier();
    for (int step = 0; step < 3; ++step) self.world().barrier();
  };

  EXPECT_TRUE(contains(expect_only({.ranks = 4}, program, "unmatched_call", {2}),
                       "warnings_test.cpp:" + std::to_string(line + 4) + " on rank 2\n"));
}

TEST(Evidence, OfAHangIsAUsageErrorThatWasSwallowed) {
  const Report report = run({.ranks = 3}, [](Rank& self) {
    error_of<UsageError>(
        [&] { self.world().broadcast(self.zeros({1}), self.rank() == 1 ? 7 : 0); });
  });

  EXPECT_TRUE(contains(report.findings.at(0).message,
                       "before that, rank 1 caught a UsageError and went on: broadcast"));
}

TEST(StaleKey, IsNotAValueThatIsSetOnceAndReadInEveryAttempt) {
  expect_none(restarted, [](Rank& self) {
    if (self.rank() == 0 && !self.store().check({"run_id"})) self.store().set("run_id", "7");
    self.store().get("run_id");
    self.compute(10s);
  });
}

}  // namespace
}  // namespace ranksim::tests
