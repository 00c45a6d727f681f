#include <gtest/gtest.h>

#include "tests/import/fake_job.hpp"

namespace ranksim::tests {
namespace {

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

}  // namespace
}  // namespace ranksim::tests
