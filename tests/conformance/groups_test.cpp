#include <algorithm>

#include "tests/conformance/sweep.hpp"

namespace ranksim::tests {
namespace {

class Groups : public Sweep {
 protected:
  /// Asks the members themselves, so it also shows that the group works.
  static Ints gather_world_ranks(const ProcessGroup& group) {
    Rank& self = this_rank();
    const Tensor all = self.zeros({group.size()}, DType::int32);
    group.all_gather(all, self.full({1}, self.rank(), DType::int32));
    const Tensor count = self.full({1}, 1);
    group.all_reduce(count);
    EXPECT_EQ(ints_of(count), Ints{group.size()});
    EXPECT_EQ(group.members(), ints_of(all));
    EXPECT_EQ(group.members().at(static_cast<std::size_t>(group.rank())), self.rank());
    return ints_of(all);
  }

  static Ints ranks_where(const std::function<bool(int)>& belongs) {
    Ints ranks = counting(this_rank().size());
    std::erase_if(ranks, std::not_fn(belongs));
    return ranks;
  }

  static ProcessGroup given(const std::optional<ProcessGroup>& group) {
    return group.value_or(ProcessGroup());
  }
};

INSTANTIATE_TEST_SUITE_P(, Groups, rank_counts(), ::testing::PrintToStringParamName());

RANK_TEST_P(Groups, SplitOrdersByKey, GetParam().options()) {
  const auto group = self.world().split(self.rank() % 2, -self.rank());

  Ints expected = ranks_where([&](int rank) { return rank % 2 == self.rank() % 2; });
  std::ranges::reverse(expected);
  EXPECT_EQ(gather_world_ranks(given(group)), expected);
}

RANK_TEST_P(Groups, SplitBreaksTiesByRankAndLeavesOutRanksWithoutAColor, GetParam().options()) {
  const auto group = self.world().split(self.rank() == 1 ? std::nullopt : std::optional(-7), 0);

  ASSERT_EQ(group.has_value(), self.rank() != 1);
  if (!group) return;
  EXPECT_EQ(gather_world_ranks(*group), ranks_where([](int rank) { return rank != 1; }));
}

RANK_TEST_P(Groups, RootsAndMembersAreRanksWithinTheGroup, GetParam().options()) {
  const ProcessGroup reversed = given(self.world().split(0, -self.rank()));
  const Tensor value = self.full({1}, self.rank());

  reversed.broadcast(value, 0);
  const auto first = reversed.new_group({0});

  EXPECT_EQ(ints_of(value), Ints{self.size() - 1});
  ASSERT_EQ(first.has_value(), self.rank() == self.size() - 1);
  if (!first) return;
  EXPECT_EQ(gather_world_ranks(*first), Ints{self.size() - 1});
}

RANK_TEST_P(Groups, ASubgroupNeedsOnlyItsMembersInAnyOrder, GetParam().options()) {
  if (self.rank() % 2 == 1) return;
  const Ints even = ranks_where([](int rank) { return rank % 2 == 0; });

  const ProcessGroup group =
      self.world().subgroup(self.rank() == 0 ? even : Ints(even.rbegin(), even.rend()));

  EXPECT_EQ(gather_world_ranks(group), even);
}

RANK_TEST_P(Groups, SeveralCanBeInTheMakingAtOnce, GetParam().options()) {
  const ProcessGroup world = self.world();
  const Ints all = counting(self.size());

  const std::array works{world.split_async(0, 0), world.new_group_async(all),
                         world.subgroup_async(all)};

  for (const GroupWork& work : works) EXPECT_EQ(gather_world_ranks(given(work.wait())), all);
}

RANK_TEST_P(Groups, ProgressIndependently, GetParam().without("group_order")) {
  const ProcessGroup slow = self.world().subgroup(counting(self.size()));
  const ProcessGroup fast = self.world().subgroup(counting(self.size()));
  const Tensor value = self.full({1}, 1);

  // Rank 0 comes to the slow group's call only after the fast group's has finished.
  if (self.rank() == 0) fast.barrier();
  const Work pending = slow.all_reduce_async(value);
  if (self.rank() != 0) fast.barrier();
  pending.wait();

  EXPECT_EQ(ints_of(value), Ints{self.size()});
}

RANK_TEST(Abort, FailsTheGroupsCallsAndNoOthers) {
  if (self.size() == 1) GTEST_SKIP() << "one rank has no call that stays pending";
  const ProcessGroup doomed = self.world().subgroup(counting(self.size()));
  self.world().barrier();

  if (self.rank() == 0) {
    const Work pending = doomed.barrier_async();
    doomed.abort();
    EXPECT_ERROR(pending.wait(), BackendError, "the group was aborted");
    EXPECT_THROW(doomed.barrier(), BackendError);
    self.store().set("aborted", "");
  } else {
    self.store().wait({"aborted"});
    EXPECT_THROW(doomed.barrier({.timeout = 2s}), CommError);
  }

  EXPECT_NO_THROW(self.world().barrier());
}

}  // namespace
}  // namespace ranksim::tests
