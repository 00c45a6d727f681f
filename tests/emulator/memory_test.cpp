#include <malloc.h>

#include <cstdlib>
#include <cstring>
#include <new>
#include <ranksim/scenario.hpp>

#include "tests/support/expectations.hpp"

// This program counts what is on the heap, because LeakSanitizer is told to overlook whatever a
// stopped rank points to, and so could not tell ranksim's leaks from the user's.
namespace {

std::size_t live_bytes = 0;
std::size_t peak_bytes = 0;

void* counted(void* memory) noexcept {
  live_bytes += malloc_usable_size(memory);
  peak_bytes = std::max(peak_bytes, live_bytes);
  return memory;
}

std::ptrdiff_t live_blocks = 0;
std::size_t allocations = 0;

[[gnu::noinline]] void* allocate(std::size_t size, std::size_t alignment = 16) noexcept {
  ++live_blocks;
  ++allocations;
  return counted(std::aligned_alloc(alignment, (size / alignment + 1) * alignment));
}

[[gnu::noinline]] void release(void* memory) noexcept {
  live_blocks -= memory == nullptr ? 0 : 1;
  live_bytes -= malloc_usable_size(memory);
  std::free(memory);
}

std::size_t at_least_16(std::align_val_t alignment) {
  return std::max<std::size_t>(16, static_cast<std::size_t>(alignment));
}

}  // namespace

void* operator new(std::size_t size) { return allocate(size); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return allocate(size); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, at_least_16(alignment));
}
void* operator new[](std::size_t size) { return allocate(size); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t) noexcept { release(memory); }

namespace ranksim::tests {
namespace {

constexpr std::string_view long_key = "a key that is too long to fit inside a std::string";

/// The first run may grow the pool of handle slots, which is kept for later runs.
std::ptrdiff_t blocks_leaked_by(const Options& options, const Program& program) {
  EXPECT_FALSE(run(options, program).passed()) << "it should not have finished";
  const std::ptrdiff_t before = live_blocks;
  run(options, program);
  return live_blocks - before;
}

/// Rank 0 runs `stuck`, which never returns, and the others wait for ever.
std::ptrdiff_t blocks_leaked_when_stuck_in(const Program& stuck) {
  return blocks_leaked_by({.ranks = 3, .timeout = no_timeout}, [&](Rank& self) {
    if (self.rank() == 0) stuck(self);
    self.compute(no_timeout);
  });
}

TEST(StoppedRank, LeavesNothingOfItsCalls) {
  const RankLocal<Tensor> kept;
  EXPECT_EQ(0, blocks_leaked_when_stuck_in([&](Rank& self) {
              const auto scope = self.scope(long_key);
              *kept = self.zeros({1000}).set_label(std::string(long_key)).narrow(1, 999);
              const Work gathering = self.world().gather_async(Tensor(), *kept, 1);
              const GroupWork splitting = self.world().split_async(0, 0);
              self.world().batch([&] { self.world().all_reduce(*kept); });
            }));
}

TEST(StoppedRank, LeavesNothingOfItsStoresAndSockets) {
  EXPECT_EQ(0, blocks_leaked_when_stuck_in(
                   [](Rank& self) { self.store().with_prefix(long_key).get(long_key); }));
  EXPECT_EQ(0, blocks_leaked_when_stuck_in([](Rank& self) { self.net().listen().accept(); }));
  EXPECT_EQ(0, blocks_leaked_when_stuck_in([](Rank&) { StoreServer().wait_for_workers(1); }));
  EXPECT_EQ(0, blocks_leaked_when_stuck_in(
                   [](Rank& self) { StoreClient(self.net().listen().address()); }));
}

TEST(StoppedRank, LeavesNothingOfAHalfReceivedMessage) {
  EXPECT_EQ(0, blocks_leaked_when_stuck_in([](Rank& self) {
              const Listener listener = self.net().listen();
              Socket client = self.net().connect(listener.address());
              Socket server = listener.accept();
              send_value<std::uint64_t>(client, 100'000);
              send_value(client, 1.5);
              recv_vector<double>(server);
            }));
}

TEST(StoppedRank, LeavesNothingOfTheErrorThatItWasHandling) {
  EXPECT_EQ(0, blocks_leaked_when_stuck_in([](Rank& self) {
              try {
                self.world().barrier({.timeout = 1s});
              } catch (...) {
                self.store().get("never");
              }
            }));
}

TEST(StoppedRank, LeavesOnlyTheErrorThatWasUnwindingIt) {
  struct Waiter {
    ~Waiter() { this_rank().store().get("never"); }
  };
  // The C++ runtime gives no way to reach an exception in flight, so its message stays.
  EXPECT_EQ(1, blocks_leaked_when_stuck_in([](Rank& self) {
              const Waiter waiter;
              self.world().barrier({.timeout = 1s});
            }));
}

TEST(StoppedRank, LeavesNothingWhereverALimitCutsAScenarioOff) {
  Scenario scenario = parse_scenario(R"(
ranks: 3
store: rank0
groups: {pair: 1-2}
streams: [a stream with a long name]
steps:
  - tensor: {name: a tensor with a long name, shape: [100], fill: random}
  - store_set: {key: a long key of the rank $rank, value: and a value that is long too}
  - store_get: {key: a long key of the rank 0}
  - all_reduce: {tensor: a tensor with a long name, group: pair, async: handle}
  - batch: [barrier]
  - wait: handle
  - kernel: {name: a kernel with a long name, writes: a tensor with a long name, value: random}
  - record: {event: written}
  - stream_wait: {stream: a stream with a long name, event: written}
  - all_reduce: {tensor: a tensor with a long name, stream: a stream with a long name}
  - synchronize
)",
                                     "cut.yaml");
  const std::uint64_t events = run(scenario.options, scenario.program).events;
  for (std::uint64_t budget = 1; budget < events - 15; ++budget) {
    scenario.options.limits.events = budget;
    ASSERT_EQ(blocks_leaked_by(scenario.options, scenario.program), 0)
        << "after " << budget << " events";
  }
}

TEST(CrashedRank, LeavesNothingWhereverItDiesInACallOrInRegroup) {
  const Program program = [](Rank& self) {
    try {
      self.world().all_gather(self.zeros({3, 500}), self.zeros({500}));
      self.world().barrier();
    } catch (const CommError&) {
      self.regroup().barrier();
    }
    self.fail("so that the run does not pass");
  };
  Options options{.ranks = 3, .timeout = 1s, .faults = {Fault::crash(2).before_call(2)}};
  options.sockets_only = true;
  const auto events = static_cast<std::int64_t>(run(options, program).events);
  options.faults.push_back(Fault::crash(0));
  for (std::int64_t event = 1; event < events; ++event) {
    options.faults.back() = Fault::crash(0).at_event(event);
    ASSERT_EQ(blocks_leaked_by(options, program), 0) << "after " << event << " events";
  }
}

TEST(CrashedRank, LeavesNothingWhereverItDiesInJoinOrWaitAny) {
  const Program program = [](Rank& self) {
    std::vector<Work> works;
    const detail::FreeIfStopped guard(works);
    const Tensor bytes = self.zeros({16}, DType::uint8);
    UniqueId id = self.make_unique_id();
    std::memcpy(bytes.data(), id.bytes.data(), id.bytes.size());
    self.world().broadcast(bytes, 1);
    std::memcpy(id.bytes.data(), bytes.data(), id.bytes.size());
    const ProcessGroup group = self.join(id, 3, self.rank());
    works.push_back(self.world().barrier_async());
    works.push_back(group.barrier_async());
    wait_any(works);
    self.join(self.make_unique_id(), 2, 0);  // Nobody else comes.
  };
  Options options{.ranks = 3, .timeout = 1s};
  options.sockets_only = true;
  const auto events = static_cast<std::int64_t>(run(options, program).events);
  for (std::int64_t event = 1; event < events; event += 3) {
    options.faults = {Fault::crash(0).at_event(event)};
    ASSERT_EQ(blocks_leaked_by(options, program), 0) << "after " << event << " events";
  }
}

TEST(CrashedRank, LeavesNothingWhereverItDiesInATrainingBlock) {
  const Program program = [](Rank& self) {
    std::vector<Tensor> gradients;
    const detail::FreeIfStopped guard(gradients);
    const Mesh mesh(self.world(), {2, 2});
    const Layout layout(mesh, {4, 4}, {-1, 0}, 2);
    const Tensor piece = self.zeros({2, 2});
    Came came(mesh, {.lr = 1});
    came.add(piece, layout);
    gradients.push_back(mean_var(self.world(), piece).backward({}, {}));
    came.step(gradients);
    layout.gather(piece);
    came.gather_state();
    self.fail("so that the run does not pass");
  };
  for (int call = 1; call <= 14; ++call) {
    const Options options{
        .ranks = 4, .timeout = no_timeout, .faults = {Fault::crash(0).before_call(call)}};
    ASSERT_EQ(run(options, program).faults.size(), 1U);
    ASSERT_EQ(blocks_leaked_by(options, program), 0) << "before call " << call;
  }
}

TEST(CrashedRank, LeavesNothingWhereverItDiesWithWorkOnItsStreams) {
  const Program program = [](Rank& self) {
    const Stream stream = self.make_stream();
    const StreamEvent event = self.make_event();
    const Tensor tensor = self.empty({100});
    stream.fill(tensor, 1);
    self.world().all_reduce(tensor, ReduceOp::sum, {.stream = stream});
    stream.record(event);
    self.default_stream().wait(event);
    self.default_stream().copy(self.zeros({100}), tensor);
    event.synchronize();
    self.fail("so that the run does not pass");
  };
  Options options{.timeout = 1s};
  options.sockets_only = true;
  const auto events = static_cast<std::int64_t>(run(options, program).events);
  for (std::int64_t event = 1; event < events; ++event) {
    options.faults = {Fault::crash(0).at_event(event)};
    ASSERT_EQ(blocks_leaked_by(options, program), 0) << "after " << event << " events";
  }
}

TEST(StoppedRank, LeavesNothingOfAFullStream) {
  EXPECT_EQ(0, blocks_leaked_when_stuck_in([](Rank& self) {
              const Stream stream = self.make_stream();
              self.world().barrier({.stream = stream});
              while (true) stream.copy(self.zeros({1}), self.zeros({1}));
            }));
}

TEST(CrashedRank, FreesItsTensorsAtOnce) {
  std::size_t before = 0;
  std::size_t after = 0;
  run({.faults = {Fault::crash(1).at(2s)}}, [&](Rank& self) {
    const Tensor weights = self.zeros({self.rank() * std::int64_t{1'000'000}});
    self.compute(1s);
    before = live_bytes;
    self.compute(2s);
    after = live_bytes;
  });
  EXPECT_GT(before, after + 3'900'000);
}

TEST(StoppedRank, RunsNoDestructorAndNoHandler) {
  struct Witness {
    ~Witness() { ++*sightings; }
    int* sightings;
  };
  int sightings = 0;
  int witnesses = 0;
  run({.timeout = no_timeout}, [&](Rank& self) {
    const Witness witness{&sightings};
    ++witnesses;
    const std::vector<int> own_heap(100);  // It leaks, and LeakSanitizer must not mind.
    try {
      self.store().get("never");
    } catch (...) {
      ++sightings;
    }
  });
  EXPECT_EQ(witnesses, 2);
  EXPECT_EQ(sightings, 0);
}

std::size_t peak_bytes_of(int ranks, const Program& program) {
  const std::size_t before = peak_bytes = live_bytes;
  EXPECT_TRUE(run({.ranks = ranks}, program).passed());
  return peak_bytes - before;
}

TEST(Memory, DoesNotGrowWithTheLengthOfARun) {
  const auto peak_over = [](int steps) {
    return peak_bytes_of(4, [steps](Rank& self) {
      const Tensor tensor = self.zeros({100});
      for (int step = 0; step < steps; ++step) {
        self.world().all_reduce(tensor);
        self.expect_replicated(self.world(), tensor);
        if (self.rank() == 0) self.world().send(tensor, 1);
        if (self.rank() == 1) self.world().recv(tensor, 0);
        self.store().add("steps", 1);
        DistributedSampler sampler(102, {.drop_last = true});
        sampler.set_epoch(static_cast<std::uint64_t>(step));
        sampler.indices();
        error_of<TimeoutError>([&] { self.store().get("absent", {.timeout = 100us}); });
      }
    });
  };
  const std::size_t short_run = peak_over(100);
  EXPECT_LT(peak_over(2000), short_run * 11 / 10);
}

TEST(Memory, OfTheChecksDoesNotGrowWithCallsGroupsOrFlippedBits) {
  const auto peak_over = [](int steps) {
    const std::size_t before = peak_bytes = live_bytes;
    const Options options{.ranks = 4, .faults = {Fault::corrupt(0, 1).lasting(1h)}};
    const Report report = run(options, [steps](Rank& self) {
      const Tensor halves = self.zeros({100}, DType::bfloat16).set_label("halves");
      const Tensor counts = self.zeros({100}, DType::int32);
      counts.data();
      for (int step = 0; step < steps; ++step) {
        const ProcessGroup pair = self.world().split(self.rank() % 2, 0).value_or(self.world());
        const Work work = pair.all_reduce_async(counts);
        pair.all_reduce(halves);
        if (self.rank() == 0) self.world().barrier();
        if (self.rank() != 0) self.world().barrier();
        work.wait();
        self.expect_replicated(pair, halves);
        self.expect_replicated(self.world(), self.zeros({1}).set_label(std::to_string(step)));
        const Tensor damaged = self.zeros({4}, DType::uint8);
        self.world().broadcast(damaged, 0);
        self.discard(damaged);
        self.store().set("step", std::to_string(step));
      }
    });
    EXPECT_TRUE(has_no_finding(report));
    return peak_bytes - before;
  };
  const std::size_t short_run = peak_over(1000);
  EXPECT_LT(peak_over(4000), short_run * 11 / 10);
}

void expect_flat_memory(int steps, const std::function<void(Rank&, int steps)>& program) {
  const auto peak_over = [&](int count) {
    return peak_bytes_of(2, [&](Rank& self) { program(self, count); });
  };
  const std::size_t short_run = peak_over(steps);
  EXPECT_LT(peak_over(10 * steps), short_run * 11 / 10);
}

TEST(Memory, DoesNotGrowWithTheStepsOfAHostThatStaysOneStepAheadOfItsStreams) {
  expect_flat_memory(100, [](Rank& self, int steps) {
    const Stream main = self.default_stream();
    const Tensor weights = self.zeros({64});
    StreamEvent last_step = self.make_event();
    for (int step = 0; step < steps; ++step) {
      const Stream side = self.make_stream();
      const Tensor gradient = self.empty({64});
      const Tensor shard = gradient.narrow(std::int64_t{32} * self.rank(), 32);
      main.copy(gradient, weights);
      main.launch({.writes = {self.meta({1000})}});
      side.wait(main);
      self.world().reduce_scatter(shard, gradient, ReduceOp::sum, {.stream = side});
      self.world().all_gather(weights, shard, {.stream = side});
      main.wait(side);
      last_step.synchronize();
      last_step = self.make_event();
      main.record(last_step);
    }
  });
}

TEST(Memory, DoesNotGrowWithTheStepsOfAHostThatNeverWaitsForItsStreams) {
  expect_flat_memory(1100, [](Rank& self, int steps) {
    const Stream stream = self.make_stream();
    for (int step = 0; step < steps; ++step)
      stream.launch({.writes = {self.empty({1 + (step % 7)})}});
  });
}

TEST(Memory, DoesNotGrowWithThePlainCallsOfARankThatHasAStream) {
  expect_flat_memory(100, [](Rank& self, int steps) {
    const Stream stream = self.make_stream();
    for (int step = 0; step < steps; ++step) self.world().all_reduce(self.zeros({4}));
  });
}

void expect_memory_in_proportion(const std::function<Program(int ranks)>& program_for) {
  const auto peak_per_rank = [&](int ranks) {
    return peak_bytes_of(ranks, program_for(ranks)) / static_cast<std::size_t>(ranks);
  };
  const std::size_t few = peak_per_rank(256);
  EXPECT_LT(peak_per_rank(2048), few * 12 / 10);
}

TEST(Memory, OfAnEmulatedRankInAHealthyCallIsAFewKibibytesOfHeap) {
  constexpr int ranks = 8192;
  const Program program = [](Rank& self) {
    self.world().split(self.rank() / 8, 0).value_or(self.world()).all_reduce(self.zeros({256}));
  };
  EXPECT_LT(peak_bytes_of(ranks, program) / ranks, 8000U);
}

TEST(Allocations, OfAHealthyCallAreFew) {
  const auto allocations_in = [](int calls) {
    const std::size_t before = allocations;
    run({.ranks = 64}, [calls](Rank& self) {
      const Tensor tensor = self.zeros({256});
      for (int call = 0; call < calls; ++call) self.world().all_reduce(tensor);
    });
    return allocations - before;
  };
  // Under the sanitizers no block comes from the pool, so all of those count too.
  EXPECT_LT((allocations_in(110) - allocations_in(10)) / 100, is_sanitized ? 64U * 3 : 16U);
}

TEST(Memory, OfABlockingCallsTensorsIsLetGoOfAsItReturnsOrIsRefused) {
  run({.ranks = 1}, [](Rank& self) {
    constexpr std::int64_t count = 1 << 20;
    self.world().barrier();
    const std::size_t before = live_bytes;

    self.world().all_reduce(self.zeros({count}));
    EXPECT_LT(live_bytes, before + count);
    EXPECT_THROW(self.world().all_gather(self.zeros({count + 1}), self.zeros({count})), UsageError);
    EXPECT_LT(live_bytes, before + count);
  });
}

TEST(Memory, ForStartUpAndSplitGrowsInProportionToTheRanksEvenWithShuffledKeys) {
  expect_memory_in_proportion([](int) {
    return [](Rank& self) {
      const auto key = static_cast<int>(self.random().below(1'000'000));
      const ProcessGroup group =
          self.world().split(self.rank() / 8 % 2, key).value_or(self.world());
      group.barrier();
      if (group.rank() == 5) {
        EXPECT_EQ(group.members().at(5), self.rank());
      }
    };
  });
}

TEST(Memory, ForAScenariosGroupsGrowsInProportionToTheRanks) {
  expect_memory_in_proportion([](int ranks) {
    std::string text = "ranks: " + std::to_string(ranks) + "\ngroups:\n  all: all\n";
    for (int first = 0; first < ranks; first += 4) {
      text += "  g" + std::to_string(first) + ": " + std::to_string(first) + "-" +
              std::to_string(first + 3) + "\n";
    }
    return parse_scenario(text, "groups.yaml").program;
  });
}

}  // namespace
}  // namespace ranksim::tests
