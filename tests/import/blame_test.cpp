#include <gtest/gtest.h>

#include <ranksim/errors.hpp>

#include "dumps/importer.hpp"
#include "tests/import/fake_job.hpp"

namespace ranksim::tests {
namespace {

/// Four ranks in the groups "a" and "b" of two, which have not called yet.
FakeJob job_of_pairs(const std::string& backend) {
  FakeJob job(4, backend);
  job.groups["a"] = {0, 1};
  job.groups["b"] = {2, 3};
  job.all_call({.name = "barrier"});
  return job;
}

TEST(ImportBlame, OneRankThatCallsAloneIsOutvoted) {
  FakeJob job(4);
  job.all_call({});
  job.call({0}, {.name = "all_reduce_barrier"});

  EXPECT_EQ(job.import().verdict(), "unmatched_call [0]");
  EXPECT_TRUE(job.import().says("description: rank 0 made a call that ranks 1-3 did not"));
}

TEST(ImportBlame, TheCallsThatWentThroughKeepTheRanksOwnOrderWhateverTheClocksSay) {
  FakeJob job = job_of_pairs("nccl");
  for (int step = 0; step < 2; ++step) {
    job.all_call({.name = "all_gather", .group = "b"});
    job.all_call({});
  }
  job.call({2}, {.name = "all_gather", .group = "b"});
  job.call({0, 1}, {});
  const Imported in_time = job.import();

  for (const int lead : {1, 2, 1000}) {
    job.clock_leads = {{2, lead}, {3, lead}};
    const Imported imported = job.import();

    std::string order;
    for (std::size_t at = 0; (at = imported.scenario.find("  - all_", at)) != std::string::npos;)
      order += imported.scenario[at += 8];
    EXPECT_EQ(order.substr(0, 4), "grgr") << imported.scenario;
    EXPECT_EQ(imported.verdict(), in_time.verdict());
  }
}

TEST(ImportBlame, ATieNamesBothSidesAndSaysSo) {
  FakeJob job(4);
  job.call({0, 1}, {.count = 4});
  job.call({2, 3}, {.count = 5});

  const Imported imported = job.import();

  EXPECT_EQ(imported.verdict(), "mismatch [0, 1, 2, 3]");
  EXPECT_TRUE(imported.says("the vote is a tie"));
}

TEST(ImportBlame, RanksThatAnEarlierCallHoldsUpVoteOnADispute) {
  FakeJob job(7);
  job.groups["all"] = {0, 1, 2, 3, 4, 5};
  job.groups["slow"] = {3, 4, 5, 6};
  job.host_lead = 1;
  job.call({3, 4, 5}, {.group = "slow"});
  job.call({0, 1}, {.group = "all", .count = 5});
  job.call({2, 3, 4, 5}, {.group = "all", .count = 4});

  EXPECT_EQ(job.import().verdict(), "mismatch [0, 1]");
}

TEST(ImportBlame, ADisputeCountsThoughOnlyTheOddRankHasReachedIt) {
  FakeJob job(5);
  job.groups["all"] = {0, 1, 2, 3};
  job.groups["slow"] = {1, 2, 3, 4};
  job.host_lead = 1;
  job.call({1, 2, 3}, {.group = "slow"});
  job.call({0}, {.group = "all", .count = 9});
  job.call({1, 2, 3}, {.group = "all", .count = 8});
  job.without_dump = {4};

  EXPECT_EQ(job.import().verdict(), "mismatch [0]");
}

TEST(ImportBlame, VotersThatAnotherDisputeHoldsUpAreNotOutvoted) {
  FakeJob job(6);
  job.groups["a"] = {3, 4, 5};
  job.host_lead = 1;
  job.call({3, 4}, {.group = "a", .count = 4});
  job.call({5}, {.group = "a", .count = 5});
  job.call({0, 1}, {.count = 9});
  job.call({2, 3, 4, 5}, {.count = 8});

  const std::string verdict = job.import().verdict();

  EXPECT_TRUE(verdict == "mismatch [0, 1]" || verdict == "mismatch [5]") << verdict;
}

TEST(ImportBlame, AJobTooLargeToRunStillGivesItsScenarioAndNotes) {
  FakeJob job(3);
  job.call({0, 2}, {});
  const ScratchFolder folder;
  job.write(folder);

  const dumps::Import import =
      dumps::import_job(std::array{folder.path("")}, {},
                        [](const std::string&) -> Report { throw UsageError("too large"); });

  EXPECT_NE(import.scenario.find("too large to diagnose here"), std::string::npos);
  EXPECT_NE(import.notes.at(1).find("rank 1: not issued"), std::string::npos);
  EXPECT_EQ(dumps::run_draft(import.scenario).findings.at(0).culprits, Ranks{1});
}

TEST(ImportBlame, RanksWithoutADumpHaveNoVote) {
  FakeJob job(5);
  job.call({0, 2, 3, 4}, {});
  job.without_dump = {2, 3, 4};

  const Imported imported = job.import();

  EXPECT_EQ(imported.verdict(), "unmatched_call [0, 1]");
  EXPECT_TRUE(imported.says("the vote is a tie"));
}

TEST(ImportBlame, TheGroupBesideShowsWhoSkippedInAPair) {
  FakeJob job = job_of_pairs("gloo");
  job.all_call({.group = "a"}, 2);
  job.all_call({.group = "b"});
  job.call({2}, {.group = "b"});
  const Imported idle = job.import();
  job.all_call({});
  const Imported gone_on = job.import();

  EXPECT_EQ(idle.verdict(), "rank_lost [3]");
  EXPECT_EQ(gone_on.verdict(), "deadlock [2, 3]");
  EXPECT_TRUE(gone_on.says("the likelier culprit is rank 3"));
}

TEST(ImportBlame, AMemberThatNeverCalledIsImpliedByTheGroupBeside) {
  FakeJob job = job_of_pairs("gloo");
  job.all_call({.group = "a"});
  job.call({2}, {.group = "b"});

  const Imported imported = job.import();

  EXPECT_EQ(imported.verdict(), "rank_lost [3]");
  EXPECT_TRUE(imported.says("is taken to include rank 3"));
}

TEST(ImportBlame, ThoseWhoWaitForAnUnseenMemberAreNotBlamed) {
  for (const bool has_timed_out : {false, true}) {
    FakeJob job(5, "gloo");
    job.has_timed_out = has_timed_out;
    job.groups["a"] = {0, 1, 2};
    job.call({0, 1}, {.group = "a"});
    job.all_call({});

    expect_too_thin(job.import(), "ranks 0-1: not issued");
  }
}

TEST(ImportBlame, ThoseWhoWaitForAnUnseenMemberOutvoteTheIdle) {
  FakeJob job(6, "gloo");
  job.groups["a"] = {1, 2, 3, 4, 5};
  job.all_call({});
  job.call({1, 2, 3}, {.group = "a"});
  job.call({0}, {});

  const Imported imported = job.import();

  EXPECT_EQ(imported.verdict(), "rank_lost [4, 5]");
  EXPECT_TRUE(imported.says("is unfinished on ranks 1-3"));
}

TEST(ImportBlame, ARootThatStillWaitsIsNotIdle) {
  FakeJob job(4);
  job.all_call({});
  job.call({0}, {.name = "gather"});
  job.call({1, 3}, {.name = "gather", .state = "completed"});
  job.call({1, 3}, {});
  job.host_lead = 1;
  job.without_dump = {2};

  EXPECT_EQ(job.import().verdict(), "rank_lost [2]");
}

TEST(ImportBlame, ADeviceThatHoldsUpTheEndOfABroadcastIsTheCulprit) {
  FakeJob job(6);
  job.call({0, 1, 2, 3}, {.name = "broadcast", .state = "completed"});
  job.call({4}, {.name = "broadcast", .state = "scheduled"});
  job.call({5}, {.name = "broadcast", .state = "started"});
  job.call({0, 1, 2, 3}, {});

  EXPECT_EQ(job.import().verdict(), "rank_lost [4]");
}

TEST(ImportBlame, AGlooCallAfterWhichAllItsRanksStopMayHaveFailed) {
  FakeJob job = job_of_pairs("gloo");
  job.has_timed_out = true;
  job.all_call({.group = "b"}, 2);
  job.call({0, 1}, {});

  expect_too_thin(job.import(), "(ranks 2-3) may have failed");
}

TEST(ImportBlame, AMissingRankIsNotBlamedIfItsPeersCallIsTheOddOne) {
  FakeJob job = job_of_pairs("nccl");
  job.all_call({.group = "a"});
  job.call({2}, {.group = "b", .count = 5});
  job.without_dump = {3};

  expect_too_thin(job.import(), "the likelier culprit is rank 2");
}

TEST(ImportBlame, GroupsInOppositeOrderDeadlockThoughTheHostsIssuedBoth) {
  FakeJob job(4);
  job.groups["a"] = job.groups["b"] = job.groups["0"];
  job.host_lead = 5;
  job.call({0}, {.group = "b"});
  job.all_call({.group = "a"});
  job.call({1, 2, 3}, {.group = "b"});

  EXPECT_EQ(job.import().verdict(), "deadlock [0]");
}

TEST(ImportBlame, RanksThatWaitForADeadlocksVictimsAreNotBlamed) {
  FakeJob job(5);
  job.groups["column"] = {0, 1, 2};
  job.groups["row"] = {1, 3};
  job.call({0, 1}, {.group = "column"});
  job.all_call({.group = "row"});
  job.all_call({});

  EXPECT_EQ(job.import().verdict(), "deadlock [2]");
}

TEST(ImportBlame, AWaitForAMissingRankDoesNotHideADeadlockElsewhere) {
  FakeJob job(7);
  job.groups["pair"] = {0, 1};
  job.groups["far"] = {1, 2};
  job.groups["a"] = job.groups["b"] = {3, 4, 5, 6};
  job.call({1}, {.group = "pair"});
  job.call({2}, {.group = "far"});
  job.call({3}, {.group = "b"});
  job.call({4, 5, 6}, {.group = "a"});
  job.without_dump = {0};

  const Imported imported = job.import();

  EXPECT_EQ(imported.verdict(), "deadlock [3]");
  EXPECT_EQ(imported.report.findings.at(0).victims, (Ranks{4, 5, 6}));
}

TEST(ImportBlame, NcclRetiresACallThatTimedOutWithoutCompletingIt) {
  FakeJob job(3);
  job.has_timed_out = true;
  job.call({0, 1}, {});
  job.without_dump = {2};

  EXPECT_EQ(job.import().verdict(), "rank_lost [2]");
}

TEST(ImportBlame, ADeviceThatNeverBeganTheCallIsTheCulprit) {
  FakeJob job(4);
  job.call({0, 2, 3}, {.state = "started"});
  job.call({1}, {.state = "scheduled"});

  EXPECT_EQ(job.import().verdict(), "rank_lost [1]");
}

TEST(ImportBlame, ACallThatAllIssuedBlamesNobodyNorDoThoseBehindIt) {
  FakeJob job(5);
  job.groups["a"] = {3, 4};
  job.all_call({.group = "a", .state = "started"});
  job.call({0, 1, 2}, {});

  expect_too_thin(job.import(), "unfinished on ranks 3-4, though all");
}

TEST(ImportBlame, ADumpThatWasTakenEarlyIsNoAbsence) {
  for (const char* const backend : {"nccl", "gloo"}) {
    FakeJob job(3, backend);
    job.all_call({});
    const std::string early = job.dumps()[1];
    job.all_call({});
    job.call({0, 2}, {});
    const ScratchFolder folder;
    job.write(folder);
    folder.write("rank_1.json", early);

    expect_too_thin(Imported::from(folder.path("")), "rank 1: dumped earlier");
  }
}

TEST(ImportBlame, ABufferThatLostTheGroupIsNoAbsence) {
  FakeJob job(3);
  job.groups["own"] = {2};
  job.buffer_size = 4;
  job.all_call({.state = "scheduled"});
  job.all_call({.group = "own"}, 9);

  expect_too_thin(job.import(), "rank 2: what is left in the buffer");
}

TEST(ImportBlame, BuffersThatWrappedAtDifferentCallsAreHealthy) {
  FakeJob job(3);
  job.groups["a"] = {0, 1};
  job.buffer_size = 6;
  for (int step = 0; step < 9; ++step) {
    job.all_call({.count = step + 1});
    job.all_call({.name = "_broadcast_oop", .group = "a", .coalesced = 1});
  }

  const Imported imported = job.import();

  EXPECT_EQ(imported.verdict(), "passed");
  EXPECT_TRUE(imported.says("nothing is stuck")) << imported.scenario;
}

TEST(ImportBlame, ABatchThatTheBufferCutInTwoIsNoMismatch) {
  FakeJob job(2);
  job.groups["own"] = {0};
  job.buffer_size = 4;
  job.all_call({.name = "_broadcast_oop", .coalesced = 1});
  job.all_call({.group = "own"}, 2);

  EXPECT_TRUE(job.import().says("nothing is stuck"));
}

TEST(ImportBlame, ACallThatWasNeverMarkedIsFinishedIfALaterOneIs) {
  FakeJob job(2);
  job.all_call({.state = "scheduled"});
  job.all_call({});

  EXPECT_TRUE(job.import().says("nothing is stuck"));
}

TEST(ImportBlame, ThoseWhoWaitInARootedCallStayThereInTheReplay) {
  for (const char* const name : {"reduce", "broadcast", "gather", "scatter"}) {
    FakeJob job(9);
    job.groups["a"] = {0, 1, 2, 3, 4, 5, 6};
    job.all_call({.name = name, .group = "a"});
    job.all_call({});
    job.programs[3].erase(job.programs[3].begin());

    EXPECT_EQ(job.import().verdict(), "deadlock [3]") << name;
  }
}

TEST(ImportBlame, AnOldDisputeIsTheFindingOnlyIfNothingIsStuck) {
  FakeJob job(4);
  job.call({0}, {.dtype = "Half", .state = "completed"});
  job.call({1, 2, 3}, {.dtype = "BFloat16", .state = "completed"});
  job.all_call({.state = "completed"}, 70);
  job.host_lead = 100;
  const Imported silent = job.import();
  job.call({0, 1, 3}, {});
  const Imported stuck = job.import();

  EXPECT_EQ(silent.verdict(), "mismatch [0]");
  EXPECT_EQ(stuck.verdict(), "unmatched_call [2]");
  EXPECT_TRUE(stuck.says("long before, ranks disagreed on collective 1 of world"));
}

TEST(ImportBlame, DumpsWithoutCallsAreTooThin) {
  expect_too_thin(FakeJob(2).import(), "TORCH_FR_BUFFER_SIZE");
}

}  // namespace
}  // namespace ranksim::tests
