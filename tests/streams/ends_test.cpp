// Ranks that end or fail with work on their streams, and what a seed decides.
#include <cstdlib>
#include <set>

#include "tests/streams/twins.hpp"

namespace ranksim::tests {
namespace {

/// Queues five steps at once, each of a second's computing and a reduction beside the next.
void queue_steps(Gpu& gpu) {
  const Tensor buckets = gpu.self.zeros({5});
  for (int step = 0; step < 5; ++step) {
    occupy(gpu.main, 1s);
    gpu.main.fill(buckets.narrow(step, 1), step);
    gpu.side.wait(gpu.main);
    gpu.world.all_reduce(buckets.narrow(step, 1), ReduceOp::sum, {.stream = gpu.side});
  }
  gpu.side.synchronize();
  gpu.self.output("buckets", buckets);
}

TEST(QueuedWork, RunsAfterTheProgramHasReturned) {
  Ints sums;
  const Report report = run({}, on_gpu([&](Gpu& gpu) {
                              occupy(gpu.main, 1s);
                              gpu.world.all_reduce(gpu.x, ReduceOp::sum, {.stream = gpu.main});
                              gpu.main.launch({.reads = {gpu.x}}, [&sums, x = gpu.x] {
                                sums.push_back(ints_of(x).front());
                              });
                            }));
  EXPECT_TRUE(has_no_finding(report));
  EXPECT_EQ(sums, (Ints{2, 2}));
}

TEST(QueuedWork, ThatAPeerNeverMatchesIsAFinding) {
  const Twins twins = [](Gpu& gpu, bool is_cured) {
    if (is_cured || gpu.self.rank() != 1) gpu.world.barrier({.stream = gpu.main});
  };
  expect_only_uncured({.ranks = 3}, twins, "unmatched_call", {1});
}

TEST(QueuedWork, NeverRunsOnceTheProgramHasThrown) {
  int bodies_run = 0;
  const Program program = on_gpu([&](Gpu& gpu) {
    gpu.main.launch({.duration = 1s}, [&, rank = gpu.self.rank()] { bodies_run += rank; });
    gpu.world.barrier({.stream = gpu.main});
    if (gpu.self.rank() == 1) throw std::runtime_error("a bad batch");
  });
  expect_only({}, program, "exception", {1});
  EXPECT_EQ(bodies_run, 0);
}

TEST(QueuedWork, IsLostWithARankThatCrashesOrHangs) {
  for (const Fault& fault : {Fault::crash(1).at(2500ms), Fault::crash(1).before_call(3),
                             Fault::crash(1).during_call(3), Fault::hang(1).at(2500ms)}) {
    expect_only({.ranks = 3, .timeout = 1min, .faults = {fault}}, on_gpu(queue_steps), "rank_lost",
                {1});
  }
}

TEST(QueuedWork, IsLostWithARankWhoseKernelAborts) {
  const Program program = on_gpu([](Gpu& gpu) {
    if (gpu.self.rank() == 1) gpu.main.launch({}, [] { std::abort(); });
    queue_steps(gpu);
  });
  expect_only({.ranks = 3}, program, "rank_lost", {1});
}

TEST(QueuedWork, LeavesNoTraceInTheNextAttemptWhereverARankCrashes) {
  Options options{.ranks = 2, .timeout = 1min, .restarts = 1};
  options.sockets_only = true;
  const auto events = static_cast<std::int64_t>(run(options, on_gpu(queue_steps)).events);
  int restarts = 0;
  for (std::int64_t event = 1; event < events; ++event) {
    options.faults = {Fault::crash(1).at_event(event)};
    const Report report = run(options, on_gpu(queue_steps));
    ASSERT_TRUE(report.passed()) << report.to_text();
    ASSERT_EQ(report.output(0, "buckets").to_vector<int>(), (Ints{0, 2, 4, 6, 8}));
    restarts += static_cast<int>(report.restarts.size());
  }
  EXPECT_GT(restarts, events * 9 / 10);
}

TEST(QueuedWork, TakesLongerOnASlowRank) {
  const Options options{.faults = {Fault::slow(1, 3)}, .checks = {.drop = {"straggler"}}};
  const Report report = expect_none(options, on_gpu(queue_steps));
  EXPECT_GT(report.virtual_time, 15s);
  EXPECT_LT(report.virtual_time, 16s);
}

TEST(Seed, DecidesAllOfARunWithStreams) {
  std::set<std::string> digests;
  for (const std::uint64_t seed : {std::uint64_t{0}, std::uint64_t{1}, first_wild_seed}) {
    const Options options{.ranks = 3, .seed = seed};
    const std::string digest = run(options, on_gpu(queue_steps)).digest;
    const std::vector<int> moves_the_heap(1000);
    EXPECT_EQ(run(options, on_gpu(queue_steps)).digest, digest);
    digests.insert(digest);
  }
  EXPECT_EQ(digests.size(), 3);
}

/// The first element of `y` on rank 0, over some seeds, each of which must find the race.
std::set<int> outcomes_of_race(const GpuProgram& race) {
  std::set<int> outcomes;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const Report report = run({.seed = seed}, on_gpu([&](Gpu& gpu) {
                                race(gpu);
                                gpu.self.synchronize();
                                gpu.self.output("y", gpu.y);
                              }));
    EXPECT_TRUE(has_only(report, "stream_race", {0, 1}));
    outcomes.insert(report.output(0, "y").to_vector<int>().front());
  }
  return outcomes;
}

TEST(Seed, DecidesWhichOfTwoKernelsThatEndTogetherWins) {
  const GpuProgram race = [](Gpu& gpu) {
    gpu.main.fill(gpu.y, 7);
    gpu.side.fill(gpu.y, 8);
  };
  EXPECT_EQ(outcomes_of_race(race), (std::set{7, 8}));
}

TEST(Seed, DecidesWhetherAKernelSeesTheResultOfACallThatEndsAboutThen) {
  const GpuProgram race = [](Gpu& gpu) {
    gpu.world.barrier();
    gpu.world.all_reduce(gpu.x, ReduceOp::sum, {.stream = gpu.side});
    occupy(gpu.main, std::chrono::microseconds(gpu.self.random().below(40)));
    gpu.main.copy(gpu.y, gpu.x);
  };
  EXPECT_EQ(outcomes_of_race(race), (std::set{1, 2}));
}

}  // namespace
}  // namespace ranksim::tests
