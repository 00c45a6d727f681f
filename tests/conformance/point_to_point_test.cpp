#include "tests/conformance/sweep.hpp"

namespace ranksim::tests {
namespace {

class Batches : public Sweep {};
INSTANTIATE_TEST_SUITE_P(, Batches, rank_counts(), ::testing::PrintToStringParamName());

int ring_neighbour(const ProcessGroup& group, int distance) {
  return (group.rank() + distance + group.size()) % group.size();
}

RANK_TEST_P(Batches, EveryRankMaySendFirstEvenBeyondTheBuffers, GetParam().options()) {
  constexpr int count = 1'200'000;
  const ProcessGroup world = self.world();
  const Tensor sent = self.full({count}, self.rank(), DType::int32);
  const Tensor received = self.zeros({count}, DType::int32);

  world.batch([&] {
    world.send(sent, ring_neighbour(world, 1));
    world.recv(received, ring_neighbour(world, -1));
  });

  EXPECT_TRUE(ints_of(received) == Ints(count, ring_neighbour(world, -1)));
}

RANK_TEST_P(Batches, TransfersToOnePeerPairInOrderBesideACollective, GetParam().options()) {
  const ProcessGroup world = self.world();
  const Tensor received = self.zeros({3});
  const Tensor total = self.full({1}, 1);

  const Work work = world.batch_async([&] {
    for (int index = 0; index < 3; ++index)
      world.recv(received.narrow(index, 1), ring_neighbour(world, -1));
    world.all_reduce(total);
    world.batch([&] {
      for (int index = 0; index < 3; ++index)
        world.send(self.full({1}, index), ring_neighbour(world, 1));
    });
  });
  work.wait();

  EXPECT_EQ(ints_of(received), counting(3));
  EXPECT_EQ(ints_of(total), Ints{self.size()});
}

RANK_TEST_P(Batches, MaySpanGroupsInAnyOrder, GetParam().options()) {
  std::vector<ProcessGroup> groups{self.world(), self.world().subgroup(counting(self.size()))};
  std::vector<Tensor> values{self.full({1}, 1), self.full({1}, 10)};
  const auto first = static_cast<std::size_t>(self.rank() % 2);

  self.world().batch([&] {
    groups[first].all_reduce(values[first]);
    groups[1 - first].all_reduce(values[1 - first]);
  });

  EXPECT_EQ(ints_of(flatten(values)), (Ints{self.size(), 10 * self.size()}));
}

RANK_TEST_P(Batches, OneThatThrowsIssuesNothing, GetParam().options()) {
  const ProcessGroup world = self.world();
  const Tensor value = self.full({1}, 1);
  const auto calls = [&] {
    world.all_reduce(value);
    throw std::runtime_error("never mind");
  };

  if (self.rank() == 0) {
    EXPECT_THROW(world.batch(calls), std::runtime_error);
  }
  world.batch([] {});
  world.all_reduce(value);

  EXPECT_EQ(ints_of(value), Ints{self.size()});
}

RANK_TEST(Send, FinishesOnlyOnceItsReceiveIsPosted) {
  if (self.size() == 1) GTEST_SKIP() << "needs a peer";
  // The second time round, the connection is there and could take the data at once.
  for (const std::string round : {"first", "second"}) {
    if (self.rank() == 0) {
      self.world().send(self.zeros({0}), 1);
      // NCCL itself is free to buffer then.
      EXPECT_TRUE(self.store().check({round}) ||
                  (round == "second" && self.backend() == Backend::nccl));
    } else if (self.rank() == 1) {
      self.compute(20ms);
      self.store().add(round, 1);
      self.world().recv(self.zeros({0}), 0);
    }
  }
}

RANK_TEST(Batch, TakesTheShortestTimeoutThatItOrItsCallsGive) {
  if (self.size() == 1) GTEST_SKIP() << "needs a peer";
  const auto send = [&] { self.world().send(self.zeros({1}), 1, {.timeout = 60s}); };
  if (self.rank() == 0) {
    EXPECT_ERROR(self.world().batch(send, {.timeout = 20ms}), TimeoutError, "after 20 ms");
  }
  self.store().barrier("over", self.size());
}

RANK_TEST(Send, ReportsATimeoutWhenNobodyReceives) {
  if (self.size() == 1) GTEST_SKIP() << "needs a peer";
  if (self.rank() == 0) {
    const Work work = self.world().send_async(self.zeros({1}), 1, {.timeout = 50ms});
    EXPECT_ERROR(work.wait(), TimeoutError, "send: timed out after 50 ms");
    EXPECT_TRUE(work.done());
  }
  self.store().barrier("over", self.size());
}

}  // namespace
}  // namespace ranksim::tests
