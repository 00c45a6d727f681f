#include <algorithm>
#include <set>

#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

/// Rank 0 waits for a call, rank 1 computes, rank 2 has returned and rank 3 logs a failure.
void scene(Rank& self) {
  const Tensor weights = self.tensor<float>({1, 2, 3}, {3}).set_label("weights");
  if (self.rank() == 2) return;
  if (self.rank() == 0) {
    self.store().set("step", "7\x1b");
    self.store().queue_push("work", "first");
    const Work first = self.world().send_async(weights, 1, {.site = {"train.cpp", 20}});
    self.world().barrier({.site = {"train.cpp", 21}});
  }
  self.compute(self.rank() == 1 ? 1min : 1s, {"train.cpp", 30});
  self.fail("stop here", {"train.cpp", 31});
}

class Snapshots : public ::testing::Test {
 protected:
  Snapshot at(std::uint64_t event) const {
    return replay(path, scene, {.stop_at = event}).snapshot.value();
  }

  ScratchFolder folder;
  std::string path = folder.path("scene");
  Report report = run({.ranks = 4}, scene, {.record = path});
};

TEST_F(Snapshots, ShowStatesPendingCallsTensorsAndKeys) {
  const auto failure = std::ranges::find(report.findings, "check_failed", &Finding::kind);
  ASSERT_NE(failure, report.findings.end());
  const Snapshot snapshot = at(failure->event);
  std::vector<std::string> states;
  states.reserve(snapshot.ranks.size());
  for (const Snapshot::RankView& view : snapshot.ranks) states.push_back(view.state);
  EXPECT_EQ(states, (std::vector<std::string>{"blocked", "busy", "returned", "running"}));
  EXPECT_EQ(snapshot.ranks[0].pending_calls.size(), 2U);
  EXPECT_TRUE(snapshot.ranks[2].tensors.empty());
  for (const char* const part :
       {"rank 0: blocked at train.cpp:21", "from train.cpp:20\n", "rank 1: busy at train.cpp:30",
        "tensor 'weights': float32 [3] = [1, 2, 3]", "'step' = '7\\x1b'", "'work' = a queue of 1"})
    EXPECT_TRUE(contains(snapshot.to_text(), part));
}

TEST_F(Snapshots, CanBeTakenAtEveryEventAndNoOther) {
  Duration before{};
  for (std::uint64_t event = 1; event <= report.events; event += is_sanitized ? 5 : 1) {
    const Snapshot snapshot = at(event);
    ASSERT_EQ(snapshot.event, event);
    ASSERT_GE(snapshot.time, std::exchange(before, snapshot.time));
  }
  EXPECT_TRUE(at(1).keys.empty());
  EXPECT_ERROR(at(0), UsageError, "expected an event from 1 to " + std::to_string(report.events));
  EXPECT_ERROR(at(report.events + 1), UsageError, "expected an event from 1");
}

TEST_F(Snapshots, CanBeTakenWhileRanksAreKilledAndStartedAgain) {
  const Report restarted =
      run({.store = StoreHost::rank0, .restarts = 1, .faults = {Fault::crash(0).during_call(1)}},
          summing(1), {.record = path});
  std::set<std::string> states;
  for (std::uint64_t event = 1; event <= restarted.events; event += is_sanitized ? 5 : 1)
    states.insert(replay(path, summing(1), {.stop_at = event}).snapshot.value().ranks[0].state);
  EXPECT_TRUE(states.contains("lost") && states.contains("blocked"));
}

}  // namespace
}  // namespace ranksim::tests
