#include "bridge/services/made_up_calls.hpp"

#include <gtest/gtest.h>

namespace ranksim::tests {
namespace {

using bridge::MadeUpCalls;
using detail::Call;
using detail::CallKind;

detail::GroupLayout on_rank(int rank) {
  constexpr int ranks = 3;
  return detail::world_layout(rank, ranks, ranks);
}

TEST(MadeUpCalls, KeepsACollectivesMarkUntilItsLastRankHasFinished) {
  MadeUpCalls calls;
  const Call broadcast{.kind = CallKind::broadcast, .sequence = 1};

  EXPECT_FALSE(calls.finish(on_rank(0), broadcast));
  calls.mark(on_rank(1), broadcast);
  EXPECT_TRUE(calls.finish(on_rank(1), broadcast));
  EXPECT_TRUE(calls.finish(on_rank(2), broadcast));
  EXPECT_EQ(calls.count_open(), 0);
}

TEST(MadeUpCalls, KeepsATransfersMarkUntilBothEndsHaveFinished) {
  MadeUpCalls calls;
  const Call send{.kind = CallKind::send, .turn = 1, .peer = 2};
  const Call receive{.kind = CallKind::recv, .turn = 1, .peer = 0};

  calls.mark(on_rank(0), send);
  EXPECT_TRUE(calls.finish(on_rank(0), send));
  EXPECT_TRUE(calls.finish(on_rank(2), receive));
  EXPECT_EQ(calls.count_open(), 0);
}

}  // namespace
}  // namespace ranksim::tests
