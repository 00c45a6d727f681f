#include <gtest/gtest.h>

#include "tests/import/fake_job.hpp"

namespace ranksim::tests {
namespace {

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
