// A test binary for shards_test.cpp to run. One of its tests is meant to fail in a search.

#include <unistd.h>

#include <csignal>
#include <ranksim/gtest.hpp>

namespace ranksim::tests {
namespace {

/// It is the seed that gives this draw.
RANK_TEST(Subject, FailsOnOneSeed, {.ranks = 1}) {
  const std::string unlucky = env_string("UNLUCKY_DRAW", "");
  EXPECT_NE(std::to_string(self.random().next()), unlucky);
}

const pid_t own_process = getpid();

RANK_TEST(Subject, Passes, {.ranks = 2}) {
  if (env_string("KILLS_ITS_SEARCH")) kill(own_process, SIGKILL);
  // Stands for a library that has changed between a shard and the merge.
  self.world().all_reduce(self.zeros({env_integer("ELEMENTS", 4)}));
}

}  // namespace
}  // namespace ranksim::tests
