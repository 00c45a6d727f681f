#include <gtest/gtest.h>

#include <ranksim/errors.hpp>

#include "dumps/importer.hpp"
#include "tests/import/fake_job.hpp"

namespace ranksim::tests {
namespace {

void expect_too_thin(const Imported& imported, const std::string& reason) {
  EXPECT_EQ(imported.verdict(), "passed") << imported.scenario;
  EXPECT_TRUE(imported.says("description: the evidence is too thin")) << imported.scenario;
  EXPECT_TRUE(imported.says(reason)) << imported.scenario;
}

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

  const dumps::Import import = dumps::import_folder(
      folder.path(""), {}, [](const std::string&) -> Report { throw UsageError("too large"); });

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

TEST(ImportOperations, EachNameIsReplayedAsItsKind) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> names_by_verb{
      {"all_reduce", {"all_reduce", "allreduce_coalesced", "sparse_all_reduce"}},
      {"broadcast", {"broadcast", "_broadcast_oop"}},
      {"reduce", {"reduce", "_reduce_oop"}},
      {"all_gather",
       {"all_gather", "_all_gather_base", "all_gather_v", "all_gather_into_tensor_coalesced"}},
      {"reduce_scatter",
       {"reduce_scatter", "_reduce_scatter_base", "reduce_scatter_tensor_coalesced"}},
      {"gather", {"gather"}},
      {"scatter", {"scatter"}},
      {"all_to_all", {"all_to_all", "all_to_all_v_single"}},
      {"barrier", {"barrier", "all_reduce_barrier", "new_window"}}};
  for (const auto& [verb, names] : names_by_verb) {
    for (const std::string& name : names) {
      FakeJob job(3);
      job.call({0, 2}, {.name = name, .dtype = "ComplexFloat"});

      const Imported imported = job.import();

      EXPECT_EQ(imported.verdict(), "unmatched_call [1]") << name;
      EXPECT_TRUE(imported.says("- " + verb + ": ")) << imported.scenario;
    }
  }
}

TEST(ImportOperations, AWideAllToAllIsReplayedAsABarrier) {
  FakeJob job(300);
  job.all_call({.name = "all_to_all"});
  job.programs[217].clear();

  const Imported imported = job.import();

  EXPECT_EQ(imported.verdict(), "unmatched_call [217]");
  EXPECT_TRUE(
      imported.says("- barrier: {}  # job/train.py:7 in step; collective 1; was all_to_all"));
}

TEST(ImportOperations, CoalescedCollectivesAreOneCall) {
  FakeJob job(3);
  job.all_call({.name = "_broadcast_oop", .coalesced = 2});
  job.call({0, 1}, {.name = "_broadcast_oop", .coalesced = 2, .state = "scheduled"});
  job.call({2}, {.name = "_broadcast_oop", .coalesced = 1, .state = "scheduled"});

  const Imported imported = job.import();

  EXPECT_EQ(imported.verdict(), "mismatch [2]");
  EXPECT_TRUE(imported.says("rank 2: _broadcast_oop of float32 [8]"));
}

TEST(ImportOperations, TheSizesOfAnAllToAllMayDifferButMustAddUp) {
  const ScratchFolder folder;
  FakeJob job(2);
  job.call({0}, {.name = "all_to_all", .count = 3});
  job.call({1}, {.name = "all_to_all", .count = 5});
  job.write(folder);
  const Imported even = Imported::from(folder.path(""));
  std::string dump = job.dumps()[1];
  folder.write("rank_1.json", dump.replace(dump.find("[[5]]"), 5, "[[7]]"));

  expect_too_thin(even, "dumps show no op, root or splits");
  expect_too_thin(Imported::from(folder.path("")), "send 2 elements more than they expect");
}

TEST(ImportTransfers, TwoRanksThatBothSendFirstDeadlock) {
  FakeJob job(2);
  job.host_lead = 1;
  for (const int rank : {0, 1}) {
    job.call({rank}, {.transfers = {{true, 1 - rank}}});
    job.call({rank}, {.transfers = {{false, 1 - rank}}});
  }

  EXPECT_EQ(job.import().verdict(), "deadlock [0, 1]");
}

TEST(ImportTransfers, OneToOneselfWaitsForNoOtherRank) {
  FakeJob lone(2);
  lone.call({0}, {.transfers = {{false, 0}}});
  FakeJob batched(3);
  batched.call({0}, {.transfers = {{true, 0, 4}, {false, 0, 8}, {false, 2}}});
  batched.call({1}, {.transfers = {{false, 2}}});

  expect_too_thin(lone.import(), "cannot be paired");
  EXPECT_EQ(batched.import().report.findings.at(0).culprits, Ranks{2});
}

TEST(ImportTransfers, PeersAreRanksWithinTheGroupInItsOwnOrder) {
  FakeJob job(5);
  job.groups["stages"] = {4, 1, 3};
  job.call({1}, {.group = "stages", .transfers = {{false, 0}}});
  job.call({3}, {.group = "stages", .transfers = {{false, 1}}});

  EXPECT_EQ(job.import().verdict(), "rank_lost [4]");
}

TEST(ImportTransfers, SizesThatDifferAreAMismatch) {
  FakeJob job(2);
  job.call({0}, {.transfers = {{true, 1, 4}}, .state = "completed"});
  job.call({1}, {.transfers = {{false, 0, 8}}});

  EXPECT_EQ(job.import().verdict(), "mismatch [0, 1]");
}

TEST(ImportTransfers, APeerThatIsDoneWithItsPartOfABatchIsNotBlamed) {
  FakeJob job(4);
  job.buffer_size = 12;
  const auto exchange = [&](const Ranks& ranks) {
    for (const int rank : ranks)
      job.call({rank}, {.transfers = {{true, (rank + 1) % 4}, {false, (rank + 3) % 4}}});
  };
  for (int step = 0; step < 5; ++step) exchange({0, 1, 2, 3});
  FakeJob unanchored = job;
  job.all_call({});
  exchange({0, 1, 3});
  for (const std::size_t rank : {0U, 1U, 3U})
    unanchored.programs[rank].push_back(job.programs[rank].back());

  EXPECT_EQ(job.import().verdict(), "unmatched_call [2]");
  expect_too_thin(unanchored.import(), "cannot be paired");
}

}  // namespace
}  // namespace ranksim::tests
