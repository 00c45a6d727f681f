// Each way in which a rank can fail, under each way of running it.
#include <regex>

#include "tests/support/expectations.hpp"
#include "tests/support/job.hpp"

namespace ranksim::tests {
namespace {

struct Failure {
  std::string name;
  /// A pattern for the kind of the first error. Empty if the run is to pass.
  std::string kinds;
};

const std::vector<Failure> failures{
    {"none", ""},
    {"expect", "check_failed"},
    {"fail", "check_failed"},
    {"throw", "exception"},
    {"wait", "unmatched_call"},
    {"overlook", "unmatched_call"},
    {"exit", "rank_lost"},
    {"_exit", "rank_lost"},
    {"abort", "rank_lost"},
    {"segfault", "rank_lost"},
    {"trap", "rank_lost"},
    {"exit_in_a_child", ""},
    {"overflow", "rank_lost"},
    {"spin", "limit|rank_lost"},
};

struct Way {
  enum class Launch { test, command, job };

  std::string name;
  Launch launch;
  /// The test's name or the subcommand, and then the flags.
  Words words;
};

using enum Way::Launch;

const std::vector<Way> ways{
    {"rank_test", test, {"RankTest"}},
    {"rank_test_seeds", test, {"RankTest", "--seeds", "2"}},
    {"rank_test_tcp", test, {"RankTest", "--backend", "tcp"}},
    {"restarts", test, {"Restarts"}},
    {"restarts_tcp", test, {"Restarts", "--backend", "tcp"}},
    {"run", test, {"Run"}},
    {"run_tcp", test, {"RunOnTcp"}},
    {"explore", test, {"Explore"}},
    {"shrink", test, {"Shrink"}},
    {"replay", test, {"Replay"}},
    {"command_run", command, {"run"}},
    {"command_run_tcp", command, {"run", "--backend", "tcp"}},
    {"command_explore", command, {"explore", "--seeds", "2", "--record-dir="}},
    {"launcher", job, {"RankTest", "--backend", "tcp"}},
};

CommandResult try_out(const Failure& failure, const Way& way) {
  const ScratchFolder folder;
  const Words variables{"FAILURE=" + failure.name, "RECORDING=" + folder.path("run.ranksim")};
  const std::string patience = failure.name == "spin" ? "1s" : "1min";
  Words words{SUBJECTS};
  if (way.launch == command) {
    words.insert(words.end(),
                 {"cli", way.words[0],
                  folder.write("job.yaml", "{ranks: 3, timeout: 20s, workload: subject}")});
  } else {
    words.insert(words.end(), {"--gtest_filter=Later.*:Way." + way.words[0], "--record-dir="});
  }
  words.insert(words.end(), way.words.begin() + 1, way.words.end());
  words.insert(words.end(), {"--patience", patience});
  return way.launch == job ? run_like_torchrun(3, words, "127.0.0.1", variables).front()
                           : run_command(words, variables);
}

class Failing : public ::testing::TestWithParam<std::size_t> {};

INSTANTIATE_TEST_SUITE_P(, Failing, ::testing::Range(std::size_t{0}, failures.size()),
                         [](const auto& each) { return "by_" + failures[each.param].name; });

TEST_P(Failing, ReachesTheVerdictInEveryWayOfRunning) {
  const Failure& failure = failures[GetParam()];
  if (is_sanitized && failure.name == "segfault")
    GTEST_SKIP() << "ASan reports it, and ends the process";
  for (const Way& way : ways) {
    // A command has no test for an EXPECT to fail, and there is nothing to shrink in a pass.
    if (failure.name == "expect" && way.launch == command) continue;
    if (failure.kinds.empty() && way.name == "shrink") continue;
    const CommandResult result = try_out(failure, way);
    SCOPED_TRACE(way.name + "\n" + result.out + result.err);
    EXPECT_EQ(result.status, failure.kinds.empty() ? 0 : 1);
    // A launcher's job has no more runs once one of its processes is gone.
    if (way.launch == test) {
      EXPECT_TRUE(contains(result.out, "[       OK ] Later.StillRuns"));
    }
    if (failure.kinds.empty()) continue;
    const std::regex verdict("error\\[(" + failure.kinds + ")\\]: .*rank 1");
    EXPECT_TRUE(std::regex_search(result.out, verdict));
  }
}

// In one process, nothing tells which rank a thread belongs to.
TEST(FailingOnAThread, NeverPasses) {
  for (const char* const name : {"expect_on_a_thread", "exit_on_a_thread"}) {
    for (const Way& way : ways) {
      if (way.launch == command || way.name == "shrink") continue;
      EXPECT_EQ(try_out({name, ""}, way).status, 1) << name << " " << way.name;
    }
  }
}

}  // namespace
}  // namespace ranksim::tests
