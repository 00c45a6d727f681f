#include "emulator/scheduler/scheduler.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

struct Alarm {
  explicit Alarm(emulator::Scheduler& owner)
      : scheduler(&owner), task(owner, detail::Callback::to<&Alarm::ring>(this)) {}
  void ring() { rang = scheduler->now(); }

  emulator::Scheduler* scheduler;
  emulator::Task task;
  Duration due = detail::never;
  Duration rang = detail::never;
};

TEST(Scheduler, RunsEachTaskAtItsLastTimeUnlessCancelled) {
  Random random(1);
  emulator::Scheduler scheduler(Random(2));
  std::deque<Alarm> alarms;
  for (int count = 0; count < 300; ++count) alarms.emplace_back(scheduler);
  for (int changes = 0; changes < 2000; ++changes) {
    Alarm& alarm = alarms[random.below(alarms.size())];
    alarm.due = random.below(5) == 0 ? detail::never : Duration(random.below(100));
    alarm.task.run_at(alarm.due);
  }

  while (scheduler.next_time() != detail::never) {
    ASSERT_GE(scheduler.next_time(), scheduler.now());
    scheduler.run_next();
  }

  for (const Alarm& alarm : alarms) EXPECT_EQ(alarm.rang, alarm.due);
}

RANK_TEST(VirtualTime, ComputeTakesExactlyItsDuration) {
  const Duration start = self.now();
  self.compute(24h);
  EXPECT_EQ(self.now() - start, 24h);
}

RANK_TEST(VirtualTime, AnAsyncCallProgressesWhileItsRankComputes) {
  const Work work = self.world().all_reduce_async(self.meta({1 << 28}));
  self.compute(1s);
  const Duration before_wait = self.now();

  work.wait();

  EXPECT_EQ(self.now(), before_wait);
}

RANK_TEST(VirtualTime, PassesInALoopThatOnlyPolls) {
  const Listener holder = self.rank() == 0 ? self.net().listen(7000) : Listener();
  self.world().barrier();
  const Duration start = self.now();
  if (self.rank() == 0) {
    while (self.now() < start + 100us) {
    }
  } else {
    for (bool is_free = false; !is_free;) {
      try {
        self.net().listen(7000);
        is_free = true;
      } catch (const NetworkError& error) {
        ASSERT_TRUE(contains(error.what(), "in use"));
      }
    }
  }
  EXPECT_GT(self.now() - start, 90us);
}

TEST(Seed, DecidesTheOrderOfReadyRanks) {
  std::set<Ints> orders;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Ints order;
    run({.ranks = 3, .seed = seed}, [&](Rank& self) {
      self.compute(1s - self.now());
      order.push_back(self.rank());
    });
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 6);
}

TEST(Seed, DecidesHowLateEachRankStarts) {
  std::set<Duration> starts;
  run({.ranks = 20, .cluster = {.jitter = 0, .start_skew = 1s}},
      [&](Rank& self) { starts.insert(self.now()); });

  EXPECT_EQ(starts.size(), 20);
  EXPECT_GT(*starts.rbegin() - *starts.begin(), 500ms);
  EXPECT_LT(*starts.rbegin(), 1001ms);
}

}  // namespace
}  // namespace ranksim::tests
