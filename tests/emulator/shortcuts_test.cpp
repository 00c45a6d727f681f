// Each program runs twice, with shortcuts and by sockets alone. SHORTCUT_PROGRAMS sets how many are
// generated.
#include <algorithm>
#include <iostream>
#include <set>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

struct BothWays {
  Report quick;
  Report slow;
};

BothWays run_both_ways(Options options, const Program& program) {
  BothWays both{run(options, program), {}};
  options.sockets_only = true;
  both.slow = run(options, program);
  return both;
}

template <class T>
T one_of(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random.below(choices.size())];
}

Options random_options(std::uint64_t seed) {
  Random random(seed, 1);
  Options options{.ranks = one_of(random, {2, 3, 4, 7, 8, 12, 16, 21}),
                  .seed = seed,
                  .algorithm = one_of(random, {Algorithm::automatic, Algorithm::automatic,
                                               Algorithm::ring, Algorithm::tree}),
                  .cluster = {.ranks_per_host = one_of(random, {1, 2, 4, 8, 8})}};
  options.checks.drop = {"precision"};
  if (options.algorithm == Algorithm::automatic) {
    options.tuning.algorithms =
        one_of<const char*>(random, {"", "", "ring", "allreduce:tree", "^tree"});
    options.tuning.min_channels = one_of(random, {1, 1, 4});
  }
  if (random.below(4) == 0) options.cluster.intra_host = {5us, 20e9};
  if (random.below(4) == 0) options.cluster.call_overhead = 2us;
  return options;
}

/// One call, which `shared` picks alike on all ranks. It returns the call's results.
Tensor make_random_call(Rank& self, const ProcessGroup& group, Random& shared) {
  const DType dtype = one_of(shared, {DType::float32, DType::float32, DType::bfloat16,
                                      DType::float16, DType::float64, DType::int32});
  const auto count = 1 + static_cast<std::int64_t>(shared.below(
                             one_of<std::uint64_t>(shared, {4, 100, 100, 2000, 40'000})));
  const ReduceOp op = one_of<ReduceOp>(shared, {ReduceOp::sum, ReduceOp::avg, ReduceOp::max});
  const auto root = static_cast<int>(shared.below(static_cast<std::uint64_t>(group.size())));
  const auto values = [&](std::int64_t length) {
    return random_tensor({length}, self.random().next()).mul(9).to(dtype);
  };
  Tensor one = values(count);
  switch (shared.below(11)) {
    case 0: group.reduce(one, root, op); return one;
    case 1: group.broadcast(one, root); return one;
    case 2: group.barrier(); return one;
    case 3:
      group.rank() == root ? group.all_reduce_async(one, op).wait() : group.all_reduce(one, op);
      return one;
    case 4: group.all_reduce(one, values(count), op); return one;
    case 5: group.reduce_scatter(one, values(count * group.size()), op); return one;
    case 6: {
      const Tensor all = self.zeros({count * group.size()}, dtype);
      group.all_gather(all, one);
      return all;
    }
    case 7: {
      std::vector<Tensor> blocks;
      blocks.reserve(static_cast<std::size_t>(group.size()));
      for (int rank = 0; rank < group.size(); ++rank) blocks.push_back(values(count / (1 + rank)));
      const Tensor own = self.zeros({count / (1 + group.rank())}, dtype);
      group.reduce_scatter(own, blocks, op);
      return own;
    }
    default: group.all_reduce(one, op); return one;
  }
}

Program random_program(std::uint64_t seed, std::vector<Duration>& ends) {
  return [seed, &ends](Rank& self) {
    Random shared(seed, 2);
    const int width = one_of(shared, {2, 4, 8});
    const std::array groups{
        self.world(), self.world(),
        self.world().split(self.rank() / width, -self.rank()).value_or(ProcessGroup()),
        self.world().split(self.rank() % width, 0).value_or(ProcessGroup())};
    for (std::uint64_t step = shared.below(12); step < 12; ++step) {
      self.compute(Duration(self.random().below(one_of<std::uint64_t>(shared, {1, 50'000}))));
      self.output(std::to_string(step),
                  make_random_call(self, groups.at(shared.below(groups.size())), shared));
    }
    ends.push_back(self.now());
  };
}

double error_between(Duration quick, Duration slow) {
  return std::abs((static_cast<double>(quick.count()) / static_cast<double>(slow.count())) - 1);
}

TEST(Shortcuts, GiveGeneratedProgramsTheBitsOfSocketsAndTheirTimesWithinATwentieth) {
  const auto programs =
      static_cast<std::uint64_t>(env_integer("SHORTCUT_PROGRAMS", is_sanitized ? 10 : 100));
  double worst = 0;
  for (std::uint64_t seed = 0; seed < programs; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::vector<Duration> ends;
    const auto [quick, slow] = run_both_ways(random_options(seed), random_program(seed, ends));
    ASSERT_TRUE(has_no_finding(slow));
    ASSERT_TRUE(has_no_finding(quick));
    for (const Output& output : slow.outputs)
      ASSERT_TRUE(quick.output(output.rank, output.name).bytes == output.bytes) << output.name;
    EXPECT_LT(quick.events, slow.events);

    // The first and the last rank to end.
    const std::size_t ranks = ends.size() / 2;
    const double error =
        std::max(error_between(ends[0], ends[ranks]), error_between(ends[ranks - 1], ends.back()));
    EXPECT_LT(error, 0.05);
    worst = std::max(worst, error);
  }
  std::cout << "the largest difference of virtual times: " << 100 * worst << "%\n";
}

TEST(Shortcuts, GiveTheBitsOfSumsInTheSwitchAndOfManyChannels) {
  for (const auto& [ranks, algorithms] :
       {std::pair(8, "nvls"), {16, "allreduce:nvlstree"}, {16, "ring"}, {24, "allreduce:tree"}}) {
    Options options{.ranks = ranks};
    options.tuning.algorithms = algorithms;
    options.checks.drop = {"precision"};
    const auto [quick, slow] = run_both_ways(options, [](Rank& self) {
      for (const DType dtype : {DType::float32, DType::bfloat16}) {
        const Tensor all =
            random_tensor({std::int64_t{6007} * self.size()}, self.random().next(), dtype);
        const Tensor part = self.zeros({6007}, dtype);
        self.world().reduce_scatter(part, all);
        self.world().all_reduce(all);
        self.output(std::string(name_of(dtype)), all);
        self.output(std::string(name_of(dtype)) + " part", part);
      }
    });
    ASSERT_TRUE(has_no_finding(quick));
    for (const Output& output : slow.outputs) {
      ASSERT_TRUE(quick.output(output.rank, output.name).bytes == output.bytes)
          << algorithms << ", " << output.name;
    }
    EXPECT_LT(error_between(quick.virtual_time, slow.virtual_time), 0.05) << algorithms;
  }
}

TEST(Shortcuts, LetAFaultStrikeInTheMiddleOfATransfer) {
  const auto arrived_of_a_million = [](std::uint64_t seed) {
    std::ptrdiff_t arrived = -1;
    run({.seed = seed, .faults = {Fault::crash(0).during_call(3)}}, [&](Rank& self) {
      const Tensor tensor = self.full({1'000'000}, 1 - self.rank(), DType::uint8);
      const std::span bytes(tensor.data<std::uint8_t>(), 1'000'000);
      self.world().barrier();
      self.world().barrier();
      try {
        self.world().all_gather({self.rank() == 0 ? self.zeros({1'000'000}, DType::uint8) : tensor,
                                 self.zeros({1}, DType::uint8)},
                                self.rank() == 0 ? tensor : self.zeros({1}, DType::uint8));
      } catch (const NetworkError&) {
        arrived = std::ranges::count(bytes, 1);
      }
    });
    return arrived;
  };
  int halfway = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const std::ptrdiff_t arrived = arrived_of_a_million(seed);
    halfway += arrived > 0 && arrived < 1'000'000 ? 1 : 0;
  }
  EXPECT_GT(halfway, 0);
}

TEST(Shortcuts, LetACrashAtAnyTimeOfACallLeaveSomeRanksWithItsResultAndOthersWithout) {
  for (const std::int64_t count : {1, 20'000}) {
    const auto finished_under = [&](std::vector<Fault> faults) {
      int finished = 0;
      run({.ranks = 4,
           .timeout = 1s,
           .algorithm = Algorithm::tree,
           .cluster = {.ranks_per_host = 1},
           .faults = std::move(faults)},
          [&](Rank& self) {
            const Tensor ones = self.full({count}, 1);
            self.world().barrier();
            self.compute(1ms - self.now());
            self.world().all_reduce(ones);
            EXPECT_EQ(floats_of(ones), Floats(static_cast<std::size_t>(count), 4));
            ++finished;
          });
      return finished;
    };
    ASSERT_EQ(finished_under({}), 4);
    std::set<int> finished_counts;
    for (Duration time = 1ms; time < 1100us; time += 5us)
      finished_counts.insert(finished_under({Fault::crash(2).at(time)}));
    EXPECT_TRUE(finished_counts.contains(0) && finished_counts.contains(1)) << count;
  }
}

TEST(Shortcuts, LeaveTheConnectionsOverWhichAPeerLearnsOfADeath) {
  for (const int dead : {0, 1}) {
    std::vector<std::string> errors;
    const auto [quick, slow] =
        run_both_ways({.faults = {Fault::crash(dead).at(1ms)}}, [&](Rank& self) {
          self.world().barrier();
          self.compute(self.rank() == dead ? 1s : 0s);
          errors.push_back(error_of<NetworkError>([&] { self.world().barrier(); }));
        });
    const std::string expected = "rank " + std::to_string(dead) + " reset the connection";
    ASSERT_EQ(errors.size(), 2U);
    EXPECT_TRUE(contains(errors[0], expected));
    EXPECT_TRUE(contains(errors[1], expected));
    EXPECT_LT(error_between(quick.virtual_time, slow.virtual_time), 0.05);
  }
}

TEST(Shortcuts, TimeOutWhenSocketsDoAndNameTheSamePeers) {
  std::array<std::vector<std::string>, 2> errors;
  std::size_t runs = 0;
  const auto [quick, slow] = run_both_ways({.ranks = 4, .timeout = 10s}, [&](Rank& self) {
    if (self.rank() == 2) {
      self.compute(1min);
      ++runs;
      return;
    }
    errors.at(runs).push_back(error_of<TimeoutError>([&] { self.world().barrier(); }));
    EXPECT_LT(error_between(self.now(), 10s), 0.001);
  });
  for (auto& each : errors) std::ranges::sort(each);
  EXPECT_EQ(errors[0], errors[1]);
  EXPECT_TRUE(contains(errors[0].at(0), "in a transfer with"));
}

TEST(Shortcuts, LetTheNextCallShowThatARankHasSkippedTransfersOfAnEmptyOne) {
  for (const int late : {0, 1}) {
    const auto [quick, slow] = run_both_ways({.ranks = 2}, [late](Rank& self) {
      self.world().barrier();
      if (self.rank() == late) self.compute(1ms);
      self.world().all_reduce(self.zeros({self.rank() == 0 ? 0 : 8}));
      self.world().all_reduce(self.zeros({8}));
    });

    EXPECT_TRUE(has_only(quick, "mismatch", slow.findings.at(0).culprits));
    EXPECT_LT(quick.virtual_time, slow.virtual_time * 21 / 20);
  }
}

TEST(Shortcuts, LetACrashBeforeTheNextCallUndoTheEndOfTheLast) {
  int parted = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    int finished = 0;
    run({.ranks = 4, .seed = seed, .faults = {Fault::crash(0).before_call(2)}}, [&](Rank& self) {
      self.world().all_reduce(self.zeros({2000}));
      ++finished;
      self.world().barrier();
    });
    parted += finished < 4 ? 1 : 0;
  }
  EXPECT_GT(parted, 0);
}

TEST(Shortcuts, DoNotWaitForAMemberThatHasEndedWithoutJoining) {
  for (const Duration lifetime : {0ms, 2ms}) {
    std::vector<Duration> times;
    run_both_ways({.timeout = no_timeout}, [&](Rank& self) {
      self.compute(self.rank() == 0 ? 1ms : lifetime);
      if (self.rank() != 0) return;
      EXPECT_THROW(self.world().subgroup({0, 1}), NetworkError);
      times.push_back(self.now());
    });
    ASSERT_EQ(times.size(), 2U);
    EXPECT_LT(error_between(times[0], times[1]), 0.05);
  }
}

TEST(Shortcuts, FailTheFirstSendToAPeerThatHasLongBeenDead) {
  std::vector<std::string> errors;
  run_both_ways({.ranks = 3, .timeout = 10s, .faults = {Fault::crash(0).at(5ms)}}, [&](Rank& self) {
    const Tensor tensor = self.zeros({30});
    self.world().all_reduce(tensor);
    self.compute(self.rank() == 1 ? 1min : 10ms);
    if (self.rank() == 2)
      errors.push_back(error_of<CommError>([&] { self.world().all_reduce(tensor); }));
  });
  ASSERT_EQ(errors.size(), 2U);
  for (const std::string& error : errors) EXPECT_TRUE(contains(error, "rank 0 reset"));
}

TEST(Shortcuts, LoseNoTimeWhenALateMemberTurnsOutToNeedSockets) {
  for (const int late : {0, 5, 15}) {
    for (const Algorithm algorithm : {Algorithm::ring, Algorithm::tree}) {
      std::vector<Duration> lengths;
      run_both_ways({.ranks = 16, .algorithm = algorithm, .cluster = {.ranks_per_host = 2}},
                    [&](Rank& self) {
                      const Tensor tensor = self.zeros({64});
                      if (self.rank() != late) return self.world().all_reduce(tensor);
                      self.compute(1ms - self.now());
                      self.world().all_reduce_async(tensor).wait();
                      lengths.push_back(self.now() - 1ms);
                    });
      ASSERT_EQ(lengths.size(), 2U);
      EXPECT_LT(error_between(lengths[0], lengths[1]), 0.05) << late;
    }
  }
}

TEST(Shortcuts, LeaveManySmallCallsToCompeteForALinkBetweenHosts) {
  const Options options{.ranks = 256, .cluster = {.ranks_per_host = 128, .start_skew = 0s}};
  const auto [quick, slow] = run_both_ways(options, [](Rank& self) {
    const ProcessGroup pair = self.world().split(self.rank() % 128, 0).value_or(ProcessGroup());
    for (int call = 0; call < 10; ++call) pair.all_reduce(self.zeros({3500}));
  });
  EXPECT_LT(error_between(quick.virtual_time, slow.virtual_time), 0.05);
}

TEST(Shortcuts, GiveOthersTheValuesOfARankThatHasSentThemAndGone) {
  // Rank 7 is a leaf. It has sent its part, and given up, before the root comes.
  const Options options{.ranks = 8, .algorithm = Algorithm::tree, .cluster = {.ranks_per_host = 2}};
  const auto [quick, slow] = run_both_ways(options, [](Rank& self) {
    const Tensor tensor = self.full({50'000}, self.rank() + 1);
    self.compute(self.rank() == 0 ? 1s : 0s);
    try {
      self.world().all_reduce(tensor, ReduceOp::sum, {.timeout = self.rank() == 7 ? 10ms : 1min});
      self.output("sum", tensor);
    } catch (const CommError&) {
      tensor.fill(1000);
    }
  });
  for (const Report* const report : {&quick, &slow})
    EXPECT_EQ(report->output(0, "sum").to_vector<float>(), Floats(50'000, 36));
}

TEST(Shortcuts, LeaveAHealthyCallEightEventsAndARankFour) {
  const auto events_of = [](int calls) {
    const Program program = [calls](Rank& self) {
      const Tensor tensor = self.zeros({256});
      for (int call = 0; call < calls; ++call) self.world().all_reduce(tensor);
    };
    return run({.ranks = 64}, program).events;
  };
  EXPECT_LE(events_of(0), (64U * 4) + 1);
  EXPECT_LE(events_of(100) - events_of(0), 64U * 100 * 8);
}

}  // namespace
}  // namespace ranksim::tests
