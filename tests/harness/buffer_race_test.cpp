#include <set>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

/// Rank 1 runs `meddle` between issuing an all_gather and waiting for it, early and late.
std::string outcome_of(
    const std::function<void(Rank&, const Tensor& input, const Tensor& output)>& meddle) {
  std::set<std::string> outcomes;
  for (const Duration delay : {0s, 1s}) {
    const Report report = run({}, [&](Rank& self) {
      const Tensor memory = self.zeros({16});
      const Work work = self.world().all_gather_async(memory.narrow(0, 8), memory.narrow(8, 4));
      self.compute(delay);
      if (self.rank() == 1) meddle(self, memory.narrow(8, 8), memory.narrow(0, 8));
      work.wait();
    });
    EXPECT_TRUE(report.findings.empty() || has_only(report, "buffer_race", {1}))
        << report.to_text();
    outcomes.insert(report.findings.empty() ? "" : report.findings[0].message);
  }
  EXPECT_EQ(outcomes.size(), 1);
  return *outcomes.begin();
}

TEST(BufferRace, IsAnyUseOfAnOutputOrAWriteToAnInputWhateverTheTiming) {
  EXPECT_EQ(outcome_of([](Rank&, auto&, auto& output) { output.narrow(2, 1).clone(); }),
            "rank 1: read bytes 8-11 of a tensor, an output of all_gather #1 on world, before "
            "waiting for that call");
  EXPECT_TRUE(contains(outcome_of([](Rank&, auto& input, auto&) { input.narrow(3, 2).fill(0); }),
                       "wrote bytes 12-15 of a tensor, an input of"));
}

TEST(BufferRace, IsNotAReadOfAnInputNorAWriteBesideIt) {
  EXPECT_EQ(
      outcome_of([](Rank&, auto& input, auto&) { input.clone(), input.narrow(4, 4).fill(1); }), "");
}

TEST(BufferRace, ThroughARawPointerIsCaughtByAChecksum) {
  EXPECT_TRUE(
      contains(outcome_of([](Rank&, const Tensor& input, auto&) { input.data<float>()[1] = 5; }),
               "wrote through a raw pointer to a tensor, an input"));
  EXPECT_EQ(outcome_of([](Rank&, const Tensor& input, auto&) { input.data<float>()[5] = 5; }), "");

  const auto borrowing = [](bool writes) -> Program {
    return [writes](Rank& self) {
      std::array<float, 4> bucket{1, 1, 1, 1};
      const Work work =
          self.world().all_reduce_async(self.borrow(bucket.data(), {4}, DType::float32));
      self.compute(1us);
      if (writes && self.rank() == 0) bucket[3] = 5;
      self.compute(1s);
      work.wait();
      bucket[0] = 7;
    };
  };
  expect_only({}, borrowing(true), "buffer_race", {0});
  expect_none({}, borrowing(false));
}

TEST(BufferRace, IsACallOnAnotherGroupButNotOneOnTheSame) {
  const auto twice = [](bool on_another) -> Program {
    return [on_another](Rank& self) {
      const ProcessGroup other = self.world().subgroup({0, 1});
      const Tensor tensor = self.meta({8});
      const Work first = self.world().all_reduce_async(tensor);
      (on_another ? other : self.world()).all_reduce(tensor);
      first.wait();
    };
  };
  expect_only({}, twice(true), "buffer_race", {0, 1});
  expect_none({}, twice(false));
}

TEST(BufferRace, IsAWorkThatWasNeverWaitedFor) {
  const auto dropping = [](Duration linger, bool synchronizes) -> Program {
    return [=](Rank& self) {
      {
        const Work work = self.world().all_reduce_async(self.zeros({8}));
        if (self.rank() != 2) work.wait();
      }
      if (synchronizes) self.synchronize();
      if (linger == 0s) return;
      self.compute(linger);
      self.world().barrier();
      self.zeros({8});  // It may well get the dropped tensor's address.
    };
  };
  for (const Duration linger : {0s, 1s}) {
    EXPECT_TRUE(contains(expect_only({.ranks = 3}, dropping(linger, false), "buffer_race", {2}),
                         "rank 2: returned without ever waiting for all_reduce #1 on world"));
    expect_none({.ranks = 3}, dropping(linger, true));
  }
}

TEST(BufferRace, IsNotWalkingAwayFromCallsAfterAnError) {
  expect_none({.ranks = 3, .timeout = 1s, .faults = {Fault::crash(2).during_call(1)}},
              [](Rank& self) {
                const Tensor tensor = self.zeros({8});
                const Work first = self.world().all_reduce_async(self.zeros({8}));
                const Work second = self.world().all_reduce_async(tensor);
                error_of<CommError>([&] { first.wait(); });
                tensor.fill(0);
                error_of<CommError>([&] { self.world().all_reduce(tensor); });
              });
}

TEST(BufferRace, IsStillWatchedForAfterARecovery) {
  const Program program = [](Rank& self) {
    error_of<CommError>([&] { self.world().barrier(); });
    const Work work = self.regroup().barrier_async();
    self.rank() == 0 ? work.wait() : self.compute(1s);
  };
  expect_only({.ranks = 3, .timeout = 1s, .faults = {Fault::crash(2).during_call(1)}}, program,
              "buffer_race", {1});
}

TEST(BufferRace, IsFoundAfterABlockingCallThatWasRefused) {
  const Report report = run({}, [](Rank& self) {
    const Tensor tensor = self.zeros({4});
    EXPECT_THROW(self.world().broadcast(tensor, 9), UsageError);
    const Work work = self.world().all_reduce_async(tensor);
    if (self.rank() == 1) tensor.fill(1);
    work.wait();
  });
  ASSERT_FALSE(report.passed());
  EXPECT_EQ(report.findings.front().kind, "buffer_race");
}

TEST(BufferRace, IsFoundWhereABlockingCallTakesAnotherGroupsTensor) {
  const Report report = run({}, [](Rank& self) {
    const ProcessGroup other = self.world().subgroup({0, 1});
    const Tensor tensor = self.zeros({4});
    const Work work = other.all_reduce_async(tensor);
    self.world().all_reduce(tensor);
    work.wait();
  });
  ASSERT_FALSE(report.passed());
  EXPECT_EQ(report.findings.front().kind, "buffer_race");
}

TEST(BufferRace, IsAReadOfAResultInsideItsBatch) {
  const Program program = [](Rank& self) {
    const Tensor sum = self.full({1}, 1);
    self.world().batch([&] {
      self.world().all_reduce(sum);
      self.output("sum", sum);
    });
  };
  expect_only({}, program, "buffer_race", {0, 1});
}

}  // namespace
}  // namespace ranksim::tests
