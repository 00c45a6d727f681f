#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using Arguments = std::vector<std::string>;

Arguments operator+(Arguments left, const Arguments& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

const std::string leaving_host = R"(ranks: 3
store: rank0
steps:
  - store_set: {key: ready/$rank}
  - {compute: 50ms, only: 0}
  - store_get: {key: ready/0}
)";
const std::string healthy_job = "ranks: 2\nsteps: [barrier]\n";
const std::string faulty_job =
    "ranks: 3\ntimeout: 1s\nsteps: [compute: 1ms, barrier, barrier]\nfaults: [random: {count: "
    "1}]\n";

class Shards : public ::testing::Test {
 protected:
  /// Three lanes and a part of a fourth.
  Arguments search(const std::string& scenario, const std::string& runs = "200") const {
    return {RANKSIM_COMMAND,
            "explore",
            folder.write("job.yaml", scenario),
            "--seeds",
            runs,
            "--record-dir",
            folder.path("failures")};
  }

  CommandResult shard(const Arguments& command, const std::string& which,
                      const Arguments& variables = {}) const {
    return run_command(command + Arguments{"--shard", which, "--shard-dir", shards}, variables);
  }

  void run_shards(const Arguments& command, int count, const Arguments& variables = {}) const {
    for (int index = 1; index <= count; ++index) {
      const auto result =
          shard(command, std::to_string(index) + "/" + std::to_string(count), variables);
      ASSERT_TRUE(result.status == 0 || result.status == 1) << result.err;
    }
  }

  CommandResult merge(const Arguments& command, const Arguments& variables = {}) const {
    return run_command(command + Arguments{"--merge", shards}, variables);
  }

  void expect_refusal(const CommandResult& result, std::string_view words) const {
    EXPECT_EQ(result.status, 2) << result.out;
    EXPECT_TRUE(contains(result.err, words));
  }

  std::string file_of(std::string_view which) const {
    for (const auto& entry : std::filesystem::directory_iterator(shards)) {
      if (entry.path().stem().string().ends_with(which)) return entry.path();
    }
    return {};
  }

  ScratchFolder folder;
  std::string shards = folder.path("shards");
};

TEST_F(Shards, MergeToWhatOneMachineReports) {
  if (is_sanitized) GTEST_SKIP() << "thousands of runs are too slow under the sanitizers";
  const std::string endless =
      "ranks: 2\nlimits: {events: 50}\nsteps: [{repeat: 99, steps: [barrier]}]";
  const std::string expecting = leaving_host + "expect: {finding: store_lost}\n";
  // With 5 shards, the last has no run at all.
  for (const auto& [scenario, count, flags] :
       {std::tuple{healthy_job, 5, Arguments{}},
        {faulty_job, 3, {"--no-shrink"}},
        {faulty_job, 2, {"--no-guide"}},
        {endless, 3, {"--no-shrink", "--no-guide"}},
        {expecting, 2, {}},
        {healthy_job + "expect: {finding: deadlock}\n", 2, {}}}) {
    const Arguments command = search(scenario) + flags + Arguments{"--json"};
    const CommandResult alone = run_command(command);
    run_shards(command, count);
    const CommandResult merged = merge(command);
    EXPECT_EQ(merged.status, alone.status) << merged.err;
    EXPECT_EQ(merged.out, alone.out);
    EXPECT_EQ(nlohmann::json::parse(merged.out)["search"]["shard"], "");
  }
}

TEST_F(Shards, SayThatTheyAreOnlyAPart) {
  const Arguments command = search(healthy_job + "expect: {finding: deadlock}\n", "70");
  const CommandResult result = shard(command, "2/2");
  EXPECT_EQ(result.status, 0) << result.out;
  EXPECT_TRUE(contains(result.out, "shard 2/2: this is only a part of the search"));
  EXPECT_TRUE(contains(result.out, "explored 6 seeds"));
  EXPECT_EQ(
      nlohmann::json::parse(shard(command + Arguments{"--json"}, "2/2").out)["search"]["shard"],
      "2/2");
}

TEST_F(Shards, DoNotMergeIfOneIsMissingDoubledDamagedOrForeign) {
  namespace fs = std::filesystem;
  const Arguments command = search(healthy_job, "8");
  expect_refusal(merge(command), "cannot read the shards");
  shard(command, "1/3");
  shard(command, "3/3");
  expect_refusal(merge(command), "the first that is missing is 2/3");
  shard(command + Arguments{"--seed", "1"}, "2/3");
  expect_refusal(merge(command), "the first that is missing is 2/3");
  const std::string foreign = read_file(file_of("2-of-3"));
  fs::remove(file_of("2-of-3"));
  shard(command, "2/3");
  ASSERT_EQ(merge(command).status, 0);

  const std::string name = "shards/" + fs::path(file_of("2-of-3")).filename().string();
  const std::string whole = read_file(folder.path(name));
  for (const auto& [bytes, words] : {std::pair{foreign, "a shard of another search"},
                                     {whole.substr(0, whole.size() - 1), "truncated or damaged"},
                                     {whole.substr(0, 20), "truncated or damaged"},
                                     {"", "expected what a search with --shard writes"},
                                     {read_file(file_of("1-of-3")), "are both shard 1/3"}}) {
    folder.write(name, bytes);
    expect_refusal(merge(command), words);
  }
  folder.write(name, whole);
  shard(command, "1/2");
  expect_refusal(merge(command), "keep only one set");
  expect_refusal(merge(search(healthy_job + "# Edited.\n", "8")), "only those of others");
}

TEST_F(Shards, OneThatIsInterruptedLeavesNoFile) {
  const Arguments command = search(healthy_job, "100000000");
  Command running(command + Arguments{"--shard", "1/1", "--shard-dir", shards});
  running.await_lines(1);
  running.signal(SIGTERM);
  EXPECT_EQ(running.finish().status, -1);
  expect_refusal(merge(command), "it has no shard of this search");
}

TEST_F(Shards, RefuseBadFlags) {
  const Arguments command = search(healthy_job);
  for (const char* const text : {"0/2", "3/2", "2", "1/", "/2", "-1/2", "1/2/3", "1/99999999999"})
    expect_refusal(shard(command, text), "I from 1 to N");
  expect_refusal(merge(command + Arguments{"--shard", "1/2"}), "expected one of them");
  expect_refusal(run_command(command + Arguments{"--shard-dir", shards}),
                 "expected --shard I/N too");
  expect_refusal(merge({RANKSIM_COMMAND, "explore", command[2], "--plans", "2"}), "with --seeds");
  expect_refusal(merge({SHARD_SUBJECTS}), "with --seeds");
}

/// For the subjects: the variable with which one fails only on the seed 68, in the second lane.
Arguments one_unlucky_seed() {
  std::string variable;
  run({.ranks = 1, .seed = 68},
      [&](Rank& self) { variable = "UNLUCKY_DRAW=" + std::to_string(self.random().next()); });
  return {variable};
}

TEST_F(Shards, OfATestBinaryMergeTestByTest) {
  const Arguments command{SHARD_SUBJECTS, "--seeds=70", "--gtest_print_time=0", "--record-dir="};
  const Arguments unlucky = one_unlucky_seed();
  EXPECT_EQ(shard(command, "1/2", unlucky).status, 0);
  EXPECT_EQ(merge(command, unlucky).status, 1);
  EXPECT_EQ(shard(command, "2/2", unlucky).status, 1);
  const CommandResult merged = merge(command, unlucky);
  EXPECT_TRUE(contains(merged.out, "first on seed 68"));
  EXPECT_EQ(merged.out, run_command(command, unlucky).out);

  const Arguments passing = command + Arguments{"--gtest_filter=*Passes"};
  EXPECT_EQ(merge(passing).status, 0);
  const CommandResult changed = merge(passing, {"ELEMENTS=5"});
  EXPECT_EQ(changed.status, 1);
  EXPECT_TRUE(contains(changed.out, "has searched another program"));
}

class Launched : public Shards {
 protected:
  /// The variables of one of two tasks of srun. The port follows from the job's name.
  Arguments srun_task(int task) const {
    return {"SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=" + std::to_string(task),
            "SLURM_JOB_ID=" + shards};
  }
};

TEST_F(Launched, ByMpirunReportWhatOneMachineDoes) {
  if (run_command({"/bin/sh", "-c", "command -v mpirun"}).status != 0) {
    ASSERT_FALSE(env_string("RANKSIM_SKIP_NOTHING"));
    GTEST_SKIP() << "there is no mpirun";
  }
  const Arguments mpirun{"/usr/bin/env",
                         "mpirun",
                         "--allow-run-as-root",
                         "--oversubscribe",
                         "--bind-to",
                         "none",
                         "--mca",
                         "oob_tcp_if_include",
                         "lo",
                         "--quiet",
                         "-n",
                         "3"};
  for (const std::string& scenario : {healthy_job, faulty_job}) {
    const Arguments command = search(scenario, is_sanitized ? "8" : "200");
    const CommandResult alone = run_command(command);
    const CommandResult spread = run_command(mpirun + command, {"NO_COLOR=1"});
    EXPECT_EQ(spread.status, alone.status) << spread.err;
    EXPECT_EQ(spread.out, alone.out);
  }
}

TEST_F(Launched, TasksOfATestBinaryAllLearnTheResult) {
  const Arguments command{SHARD_SUBJECTS, "--seeds=70", "--shard=auto", "--record-dir="};
  Command second(command, srun_task(1) + one_unlucky_seed());
  // Only the second task can fail, so the first has it from there.
  for (const auto& result : {run_command(command, srun_task(0)), second.finish()}) {
    EXPECT_EQ(result.status, 1);
    EXPECT_TRUE(contains(result.out, "explored 70 seeds, 9 of them twice: 1 had an error"));
    EXPECT_TRUE(contains(result.out, "OK ] Subject.Passes"));
  }
}

TEST_F(Launched, TasksWithDifferentSearchesAreRefusedUnlessTheyKeepToThemselves) {
  Command second(search(healthy_job, "9"), srun_task(1));
  const Arguments first{RANKSIM_COMMAND, "explore", folder.path("job.yaml"), "--seeds=8"};
  expect_refusal(run_command(first, srun_task(0)), "task 1 of srun has another search");
  expect_refusal(second.finish(), "task 1 of srun has another search");
  EXPECT_TRUE(contains(run_command(first + Arguments{"--shard=none"}, srun_task(1)).out,
                       "explored 8 seeds"));
}

TEST_F(Launched, ATaskThatDiesFailsTheSearch) {
  const Arguments command{SHARD_SUBJECTS, "--seeds=70", "--shard=auto", "--gtest_filter=*Passes"};
  const Command second(command, srun_task(1) + Arguments{"KILLS_ITS_SEARCH=1"});
  const CommandResult first = run_command(command, srun_task(0));
  EXPECT_EQ(first.status, 1);
  EXPECT_TRUE(contains(first.out, "task 1 of srun has left before the search was over"));
}

}  // namespace
}  // namespace ranksim::tests
