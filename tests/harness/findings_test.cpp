#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using Call = std::function<void(Rank& self, const ProcessGroup& world, bool is_odd_one)>;

/// Rank 1 of four is the odd one.
void expect_mismatch(std::string_view message, const Call& call, const Ints& culprits = {1}) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Report report = run({.ranks = 4, .seed = seed}, [&](Rank& self) {
      call(self, self.world(), self.rank() == 1);
      self.world().barrier();
    });
    ASSERT_TRUE(has_only(report, "mismatch", culprits));
    ASSERT_TRUE(contains(report.findings[0].message, message));
  }
}

TEST(Mismatch, OfCollective) {
  expect_mismatch(
      "the collective of call #1 on world: all_reduce on ranks 0, 2-3; barrier on rank 1",
      [](Rank& self, auto& world, bool odd) {
        odd ? world.barrier() : world.all_reduce(self.zeros({1}));
      });
}

TEST(Mismatch, OfDtypeThoughTheSizesAgree) {
  expect_mismatch("float16 on ranks 0, 2-3; bfloat16 on rank 1",
                  [](Rank& self, auto& world, bool odd) {
                    world.all_reduce(self.zeros({4}, odd ? DType::bfloat16 : DType::float16));
                  });
}

TEST(Mismatch, OfCountEvenIfOneIsZero) {
  for (const int count : {0, 6}) {
    expect_mismatch("4 elements on ranks 0, 2-3", [&](Rank& self, auto& world, bool odd) {
      world.all_reduce(self.zeros({odd ? count : 4}));
    });
  }
}

TEST(Mismatch, OfOpRootMembersOrDevice) {
  expect_mismatch("max on rank 1", [](Rank& self, auto& world, bool odd) {
    world.all_reduce(self.zeros({1}), odd ? ReduceOp::max : ReduceOp::sum);
  });
  expect_mismatch("root 1 on rank 1", [](Rank& self, auto& world, bool odd) {
    world.broadcast(self.zeros({1}), odd ? 1 : 0);
  });
  expect_mismatch("[1, 2] on rank 1",
                  [](Rank&, auto& world, bool odd) { world.new_group({1, odd ? 2 : 3}); });
  expect_mismatch("a meta tensor on rank 1", [](Rank& self, auto& world, bool odd) {
    world.all_reduce(odd ? self.meta({1}) : self.zeros({1}));
  });
}

TEST(Mismatch, OfSplitsOrOfAGatheredBlock) {
  expect_mismatch("rank 1 sends 2 elements to rank 0, which expects 1",
                  [](Rank& self, auto& world, bool odd) {
                    const ProcessGroup::Splits even{1, 1, 1, 1};
                    world.all_to_all(self.zeros({4}), self.zeros({4}), even,
                                     odd ? ProcessGroup::Splits{2, 1, 0, 1} : even);
                  });
  expect_mismatch("the splits of gather #1", [](Rank& self, auto& world, bool odd) {
    world.gather(self.zeros({4}), self.zeros({odd ? 2 : 1}), 0);
  });
}

TEST(Mismatch, OfDtypeThatComesAfterOneOfCountsIsStillTheFirstCause) {
  const auto program = [](Rank& self) {
    const DType dtype = self.rank() == 0 ? DType::uint8 : DType::float32;
    const std::int64_t count = self.rank() == 2 ? 3 : 4;
    if (self.rank() == 0) self.compute(1s);
    self.world().gather(self.zeros({4, count}, dtype), self.zeros({count}, dtype), 2);
  };
  expect_only({.ranks = 4}, program, "mismatch", {0});
}

TEST(Mismatch, BetweenASendAndItsReceiveBlamesBoth) {
  expect_mismatch("the count of a send from rank 1 to rank 2",
                  [](Rank& self, auto& world, bool odd) {
                    if (odd) world.send(self.zeros({3}), 2);
                    if (self.rank() == 2) world.recv(self.zeros({4}), 1);
                  },
                  {1, 2});
}

TEST(Mismatch, NeverGivesARankWrongNumbersWithoutAnError) {
  int errors = 0;
  run({.ranks = 4}, [&](Rank& self) {
    try {
      self.world().all_reduce(self.zeros({1}, self.rank() == 1 ? DType::int32 : DType::float32));
    } catch (const CommError&) {
      ++errors;
    }
  });
  EXPECT_EQ(errors, 4);
}

TEST(Divergence, NamesTheMinorityAndTheElement) {
  const Report report = run({.ranks = 4}, [](Rank& self) {
    Tensor weights = self.zeros({3}).set_label("weights");
    self.expect_replicated(self.world(), weights);
    if (self.rank() == 0) weights.narrow(2, 1).fill(0.5);
    self.expect_replicated(self.world(), weights);
    self.expect_replicated(self.world(), weights);
  });
  ASSERT_TRUE(has_only(report, "divergence", {0}));
  EXPECT_TRUE(contains(
      report.findings[0].message,
      "'weights' should be the same across world, but element 2 is 0.5 on rank 0 but 0 on"));
}

TEST(Divergence, ComparesTensorsOfOneLabelAndNeverPassesWithoutComparing) {
  const auto offer_from = [](int offering) {
    return run({.ranks = 4}, [=](Rank& self) {
      if (self.rank() < offering)
        self.expect_replicated(self.world(), self.full({1}, 1).set_label("some"));
      self.expect_replicated(self.world(), self.full({1}, 2).set_label("all"));
    });
  };
  EXPECT_TRUE(offer_from(2).passed());
  EXPECT_TRUE(has_only(offer_from(1), "unmatched_call", {0}));
}

TEST(Usage, UncaughtIsOneErrorAtTheUsersLine) {
  const int line = __LINE__;
  const Report report = run({.ranks = 4}, [](Rank& self) {
    self.world().broadcast(self.zeros({1}), self.rank() < 2 ? 0 : 9);
  });
  ASSERT_TRUE(has_only(report, "usage", {2, 3}));
  EXPECT_EQ(report.findings[0].message, "ranks 2-3: broadcast: expected a root from 0 to 3, got 9");
  EXPECT_EQ(report.findings[0].sites.back().line, line + 2);
  EXPECT_FALSE(report.passed());
}

TEST(Usage, CaughtIsAWarningThatStrictTurnsIntoAnError) {
  const auto program = [](Rank& self) { error_of<UsageError>([&] { self.zeros({-1}); }); };
  const Report lenient = run({}, program);

  ASSERT_TRUE(has_only(lenient, "usage", {0, 1}));
  EXPECT_EQ(lenient.findings[0].severity, Severity::warning);
  EXPECT_TRUE(lenient.passed());
  EXPECT_FALSE(run({.strict = true}, program).passed());
}

TEST(Findings, ComeErrorsFirstAndThenInTheOrderOfTheirCauses) {
  const Report report = run({.ranks = 3}, [](Rank& self) {
    if (self.rank() == 0) error_of<UsageError>([&] { self.zeros({-1}); });
    self.compute((3 - self.rank()) * 1s);
    if (self.rank() == 2) self.fail("the loss went up");
    if (self.rank() == 1) throw 42;
  });
  ASSERT_EQ(report.findings.size(), 3);
  EXPECT_EQ(report.findings[0].message, "rank 2: the loss went up");
  EXPECT_EQ(report.findings[1].message, "rank 1: int");
  EXPECT_EQ(report.findings[2].severity, Severity::warning);
}

TEST(Expectation, IsMetByTheFirstErrorOrElseByAWarning) {
  const auto is_met = [](const Expectation& expectation, bool fails) {
    return run({.expect = expectation},
               [&](Rank& self) {
                 error_of<UsageError>([&] { self.zeros({-1}); });
                 if (fails && self.rank() == 1) self.fail("no");
               })
        .as_expected();
  };
  EXPECT_TRUE(is_met({"check_failed"}, true));
  EXPECT_TRUE(is_met({"usage", Ints{1, 0}}, false));
  EXPECT_FALSE(is_met({"check_failed", Ints{0}}, true));
  EXPECT_FALSE(is_met({"check_failed"}, false));
  EXPECT_FALSE(is_met({"usage"}, true));
}

TEST(Run, RefusesBadOptionsAndBackendsThatItLacks) {
  const auto idle = [](Rank&) {};
  EXPECT_ERROR(run({.ranks = 0}, idle), UsageError,
               "expected ranks to be from 1 to 1048576, got 0");
  EXPECT_ERROR(run({.timeout = -1s}, idle), UsageError, "expected timeout to be above 0, got -1 s");
  EXPECT_ERROR(run({.cluster = {.inter_host = {.bandwidth = 0}}}, idle), UsageError,
               "cluster.inter_host.bandwidth");
  EXPECT_ERROR(run({.stack_size = 100}, idle), UsageError, "stack_size");
  EXPECT_ERROR(run({.expect = Expectation{"hang"}}, idle), UsageError,
               "or unfired_fault, got 'hang'");
  EXPECT_ERROR(run({}, nullptr), UsageError, "expected a program");
  EXPECT_ERROR(run({.ranks = 1000, .backend = Backend::tcp}, idle), BackendUnavailableError,
               "at most 512");
}

}  // namespace
}  // namespace ranksim::tests
