#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "tests/import/fake_job.hpp"

// Dumps of the real jobs of hang_gloo_jobs.py: the saved ones, or those under $GLOO_DUMPS.
namespace ranksim::tests {
namespace {

std::string gloo_job(const std::string& name) {
  const char* const fresh = std::getenv("GLOO_DUMPS");
  return (fresh == nullptr ? RANKSIM_SOURCE_DIR "/docs/examples/dumps" : fresh) + ("/" + name);
}

Imported import_without(const std::string& job, const std::vector<std::string>& files,
                        std::optional<int> ranks = {}) {
  const ScratchFolder folder;
  std::filesystem::copy(gloo_job(job), folder.path(""));
  for (const std::string& file : files) EXPECT_TRUE(std::filesystem::remove(folder.path(file)));
  return Imported::from(folder.path(""), ranks);
}

TEST(GlooDumps, ARankThatStalledIsFoundInWrappedBuffers) {
  const Imported imported = Imported::from(gloo_job("stalled"));

  EXPECT_EQ(imported.verdict(), "unmatched_call [2]");
  EXPECT_TRUE(imported.says("the buffer had wrapped on 4"));
  EXPECT_TRUE(imported.says("collective 20 of world"));
}

TEST(GlooDumps, CommentsHaveTheUsersFramesAndNotPyTorchs) {
  const Imported imported = Imported::from(gloo_job("stalled"));

  EXPECT_TRUE(imported.says(" in stalled; collective 20"));
  EXPECT_TRUE(imported.says("# Called from job/hang_gloo_jobs.py:"));
  EXPECT_FALSE(imported.says("c10d"));
  EXPECT_FALSE(imported.says("threading.py"));
}

TEST(GlooDumps, TheMajorityOutvotesRankZero) {
  EXPECT_EQ(Imported::from(gloo_job("mismatch")).verdict(), "mismatch [0]");
}

TEST(GlooDumps, AStallInOnePairIsNotBlamedOnThePeerThatOthersWaitFor) {
  const Imported imported = Imported::from(gloo_job("subgroups"));

  EXPECT_EQ(imported.verdict(), "rank_lost [3]");
  EXPECT_EQ(imported.report.findings.at(0).victims, (Ranks{0, 1, 2}));
  EXPECT_TRUE(imported.says("tp_2: 2-3  # Inferred."));
}

TEST(GlooDumps, ASkippedCallOnASubgroupIsADeadlock) {
  EXPECT_EQ(Imported::from(gloo_job("skipped")).verdict(), "deadlock [1]");
}

TEST(GlooDumps, ACallThatTimedOutIsRetiredButStillCounts) {
  EXPECT_EQ(Imported::from(gloo_job("timed_out")).verdict(), "rank_lost [1]");
}

TEST(GlooDumps, AHealthyJobHasNothingStuck) {
  const Imported imported = Imported::from(gloo_job("healthy"));

  EXPECT_EQ(imported.verdict(), "passed");
  EXPECT_TRUE(imported.says("nothing is stuck"));
}

TEST(GlooDumps, TheCulpritNeedsNoDump) {
  EXPECT_EQ(import_without("stalled", {"trace_2"}).verdict(), "rank_lost [2]");
  EXPECT_EQ(import_without("subgroups", {"trace_3"}, 4).verdict(), "rank_lost [3]");
}

TEST(GlooDumps, AVictimWithoutADumpIsNotBlamed) {
  EXPECT_EQ(import_without("stalled", {"trace_0"}).verdict(), "unmatched_call [2]");
  EXPECT_EQ(import_without("subgroups", {"trace_0"}).verdict(), "rank_lost [3]");
}

TEST(GlooDumps, OneDumpOfFourIsTooThin) {
  const Imported imported = import_without("stalled", {"trace_1", "trace_2", "trace_3"});

  EXPECT_EQ(imported.verdict(), "passed");
  EXPECT_TRUE(imported.says("too thin"));
  EXPECT_TRUE(imported.says("no dump of ranks 1-3"));
}

TEST(GlooDumps, WithoutTheLastRankTheSizeIsAskedFor) {
  const Imported imported = import_without("subgroups", {"trace_3"});

  EXPECT_EQ(imported.verdict(), "passed");
  EXPECT_TRUE(imported.says("pass --ranks"));
}

}  // namespace
}  // namespace ranksim::tests
