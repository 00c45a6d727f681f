#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

/// Rank 1 takes two groups in the other order; `lingers` keeps the second until the rank ends.
Program crossing(bool lingers) {
  static const RankLocal<ProcessGroup> kept;
  return [lingers](Rank& self) {
    const ProcessGroup other = self.world().subgroup(counting(self.size()));
    if (lingers) *kept = other;
    const Work first = (self.rank() == 1 ? other : self.world()).barrier_async();
    (self.rank() == 1 ? self.world() : other).barrier();
    first.wait();
  };
}

TEST(GroupOrder, IsAnErrorThoughTheRunWentThrough) {
  for (const bool lingers : {false, true})
    EXPECT_TRUE(contains(expect_only({.ranks = 4}, crossing(lingers), "group_order", {1}),
                         "error[group_order]"));
}

TEST(GroupOrder, CountsBlockingCallsThatWereWaitingBeforeAnyRankGotAhead) {
  const Program program = [](Rank& self) {
    const ProcessGroup other = self.world().subgroup(counting(self.size()));
    if (self.rank() != 1) {
      self.world().barrier();
      other.barrier();
      return;
    }
    self.compute(1s);
    const Work first = other.barrier_async();
    self.world().barrier();
    first.wait();
  };
  EXPECT_TRUE(contains(expect_only({.ranks = 4}, program, "group_order", {1}),
                       "ranks 0, 2-3 issued barrier #1 on world before"));
}

TEST(GroupOrder, CountsBlockingCallsThatEndBeforeAllHaveCome) {
  const Program program = [](Rank& self) {
    const ProcessGroup other = self.world().subgroup(counting(self.size()));
    const Tensor empty = self.zeros({0});
    if (self.rank() == 1) self.compute(1s);
    (self.rank() == 1 ? other : self.world()).all_reduce(empty);
    (self.rank() == 1 ? self.world() : other).all_reduce(empty);
  };
  expect_only({.ranks = 4}, program, "group_order", {1});
}

TEST(GroupOrder, IsNotAnOrderThatAllRanksCouldKeep) {
  expect_none({.ranks = 4}, [](Rank& self) {
    const ProcessGroup row = self.world().split(self.rank() / 2, 0).value_or(self.world());
    const ProcessGroup column = self.world().split(self.rank() % 2, 0).value_or(self.world());
    const Work first = (self.rank() == 0 ? row : column).barrier_async();
    (self.rank() == 0 ? column : row).barrier();
    first.wait();
    if (row.rank() == 1) row.recv(self.zeros({1}), 0);
    const Work sending = row.rank() == 0 ? row.send_async(self.zeros({1}), 1) : Work();
    self.world().barrier();
    if (row.rank() == 0) sending.wait();
  });
}

TEST(GroupOrder, IsACycleOfAnyLength) {
  // Each rank first calls with the next, and then with the one before.
  const Program ring = [](Rank& self) {
    std::vector<std::optional<ProcessGroup>> pairs;
    for (const int rank : counting(self.size()))
      pairs.push_back(self.world().new_group({rank, (rank + 1) % self.size()}));
    const auto call_on = [&](int pair) {
      return pairs[static_cast<std::size_t>(pair % self.size())].value().barrier_async();
    };
    const Work first = call_on(self.rank());
    call_on(self.rank() + self.size() - 1).wait();
    first.wait();
  };
  for (const int ranks : {3, 4, 9})
    expect_only({.ranks = ranks}, ring, "group_order", counting(ranks));
}

TEST(Checks, OfValuesCannotBeLostToShapesOnlyInCpp) {
  const Options options{.shapes_only = true};
  EXPECT_ERROR(run(options, summing(1)), UsageError, "shapes_only is for PyTorch programs");
  EXPECT_ERROR(explore(options, summing(1), {}), UsageError, "shapes_only is for PyTorch programs");
}

TEST(Checks, CanBeDroppedUnlessARunCouldThenPassUnfinished) {
  expect_none({.ranks = 4, .checks = {.drop = {"group_order"}}}, crossing(false));

  EXPECT_ERROR(run({.checks = {.drop = {"deadlock"}}}, summing(1)), UsageError,
               "expected checks.drop to be buffer_race,");
  EXPECT_ERROR(run({.checks = {.add = {"pairing"}, .drop = {"pairing"}}}, summing(1)), UsageError,
               "got both");
}

}  // namespace
}  // namespace ranksim::tests
