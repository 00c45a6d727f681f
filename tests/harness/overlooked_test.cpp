#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

Work receive_from_the_other(Rank& self) {
  return self.world().recv_async(self.zeros({1}), 1 - self.rank());
}

TEST(OverlookedError, FailsTheRunAsIfTheProgramHadWaited) {
  const Program by_synchronize = [](Rank& self) {
    receive_from_the_other(self);
    self.synchronize();
  };
  const Program by_done = [](Rank& self) {
    const Work work = receive_from_the_other(self);
    while (!work.done()) {
    }
  };
  for (const Program& program : {by_synchronize, by_done})
    expect_only({.ranks = 2, .timeout = 5s}, program, "deadlock", {0, 1});
}

TEST(OverlookedError, IsNoneOnceTheProgramHasCaughtOne) {
  expect_none({.ranks = 2, .timeout = 5s}, [](Rank& self) {
    const Work first = receive_from_the_other(self);
    receive_from_the_other(self);
    self.synchronize();
    EXPECT_THROW(first.wait(), CommError);
    self.synchronize();
  });
}

TEST(OverlookedError, IsNotExcusedByAnAbortThatIsOnlyATeardown) {
  const Program deadlock = [](Rank& self) {
    const Work work = self.world().recv_async(self.zeros({1}), 1 - self.rank());
    self.synchronize();
    self.world().abort();
  };
  const Program late_death = [](Rank& self) {
    self.compute(2s);
    self.world().abort();
  };
  expect_only({}, deadlock, "deadlock", {0, 1});
  expect_only({.faults = {Fault::crash(1).at(1s)}}, late_death, "rank_lost", {1});
}

}  // namespace
}  // namespace ranksim::tests
