#include <fmt/core.h>

#include <ranksim/scenario.hpp>

#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"
#include "tests/support/times.hpp"

namespace ranksim::tests {
namespace {

/// The command, with 1 GiB of address space and a minute of processor time.
class CappedCommand : public ::testing::Test {
 protected:
  void SetUp() override {
    if (is_sanitized) GTEST_SKIP() << "AddressSanitizer cannot start under ulimit -v";
  }

  static void expect_refusal(std::vector<std::string> arguments, std::string_view cause) {
    arguments.insert(
        arguments.begin(),
        {"sh", "-c", R"(ulimit -v 1048576; ulimit -t 60; exec "$@")", "sh", RANKSIM_COMMAND});
    const CommandResult result = run_command(std::move(arguments));
    EXPECT_EQ(result.status, 2) << cause;
    EXPECT_TRUE(contains(result.err, cause));
    EXPECT_LT(result.err.size(), 500);
  }

  void expect_file_refused(const std::string& text, std::string_view cause) const {
    expect_refusal({"run", folder.write("big.yaml", text)}, cause);
  }

  ScratchFolder folder;
};

TEST_F(CappedCommand, RefusesAFileOverItsSize) {
  expect_file_refused("ranks: 2\n#" + std::string(std::size_t{16} << 20U, 'x'),
                      "over the limit of 16 MiB");
  expect_refusal({"run", "/dev/zero"}, "over the limit of 16 MiB");
}

TEST_F(CappedCommand, RefusesDeepNesting) {
  for (const char* const opening : {"[", "{a: ", "- ", "? "})
    expect_file_refused("steps:\n " + times(4'000'000, opening), "deeper than the limit of 64");
}

TEST_F(CappedCommand, RefusesTooManyValues) {
  expect_file_refused("[" + times(8'000'000, "1,") + "]", "limit of 4000000 values");
}

TEST_F(CappedCommand, RefusesAliasesThatExpandTooFar) {
  const auto bomb = [](const std::string& leaf) {
    std::string text = "a0: &a0 " + leaf + "\n";
    for (int level = 1; level < 20; ++level)
      text += fmt::format("a{0}: &a{0} [{1}]\n", level, times(9, fmt::format("*a{},", level - 1)));
    return text;
  };
  expect_file_refused(bomb("1"), "limit of 4000000 values");
  expect_file_refused(bomb(std::string(100'000, 'x')), "limit of 64 MiB of text");
}

TEST_F(CappedCommand, RefusesTheCommaOnWhichYamlCppLoopsForEver) {
  expect_file_refused(",", "big.yaml:1: expected one scenario in a file");
  expect_file_refused("ranks: 2\n---\n,", "expected one scenario in a file");
}

TEST_F(CappedCommand, RefusesTooManyRanks) {
  expect_file_refused("ranks: 1048577",
                      "big.yaml:1: ranks: expected a whole number from 1 to 1048576");
  expect_file_refused("ranks: 1048576", "1048576 ranks are over the limit of ");
  expect_refusal({"exec", "--ranks", "100", "--", "python3", "train.py"},
                 "100 ranks are over the limit of 48 on this machine");

  std::string groups = "ranks: 1000000\ngroups:\n";
  for (int group = 0; group < 10'000; ++group) groups += fmt::format("  g{}: all\n", group);
  expect_file_refused(groups,
                      "big.yaml:11: groups: together they name more than the limit of 8000000");
}

TEST_F(CappedCommand, RefusesTensorsThatWouldNotFit) {
  const std::string limit = "over the limit of 768 MiB on tensor memory";
  expect_file_refused(
      "ranks: 64\nsteps:\n- barrier\n- tensor: {name: a, shape: 1e7}",
      "big.yaml:4: tensor: by this line the tensors of 64 ranks take 2.384 GiB, " + limit);
  expect_refusal({"explore", folder.path("big.yaml")}, limit);
  expect_refusal({"run", folder.path("big.yaml"), "--backend", "tcp", "--memory", "1MB"},
                 "take 38.15 MiB each, over the limit");
  expect_file_refused("ranks: 2\nworkload: ddp\nlimits: {memory: 100}", "(limits.memory)");
  expect_refusal({"bench", "all_reduce", "-b", "4G"}, limit);
}

TEST_F(CappedCommand, RefusesStacksThatWouldNotFit) {
  expect_file_refused("ranks: 64\nstack_size: 256MiB", "for the stacks of 64 ranks");
}

TEST_F(CappedCommand, SaysSoWhenWhatNoBudgetSeesFillsTheMemory) {
  expect_file_refused(
      "ranks: 1\nsteps:\n- tensor: {name: a, shape: 1e7}\n- {repeat: 1000, steps: [output: a]}",
      "out of memory: this needs more than is free of the limit of 1024 MiB");
}

TEST(TensorMemory, CountsWhatTheRanksHoldAtOnce) {
  const Options options{.ranks = 4, .limits = {.memory = 4000}};
  EXPECT_TRUE(has_no_finding(run(options, [](Rank& self) {
    for (int step = 0; step < 10; ++step) self.world().all_reduce(self.zeros({250}));
  })));
  EXPECT_ERROR(run(options, [](Rank& self) { self.world().all_reduce(self.zeros({251})); }),
               UsageError, "over the limit of 3.906 KiB on tensor memory (limits.memory)");
}

TEST(TensorMemory, ARefusalCannotBeCaughtAndIgnored) {
  const auto careless = [](Rank& self) {
    try {
      const Tensor first = self.zeros({200});
      const Tensor second = self.zeros({200});
    } catch (const UsageError&) {
      self.compute(1ms);
    }
  };
  EXPECT_ERROR(run({.ranks = 1, .limits = {.memory = 1000}}, careless), UsageError,
               "limits.memory");
}

TEST(TensorMemory, TheFlagReplacesTheKeyAndMetaTensorsTakeNone) {
  const ScratchFolder scratch;
  const std::string file = scratch.write("a.yaml", R"(ranks: 2
limits: {memory: 1KiB}
steps:
- tensor: {name: a, shape: 1e12, meta: true}
- tensor: {name: b, shape: 1e12, meta: true, dtype: int8}
- {tensor: {name: c, shape: 200}, only: 0}
- tensor: {name: c, shape: 200}
)");
  const CommandResult refused =
      run_command({RANKSIM_COMMAND, "run", RANKSIM_SOURCE_DIR "/scenarios/crash.yaml", file});
  EXPECT_EQ(refused.out, "");
  EXPECT_EQ(refused.status, 2);
  EXPECT_TRUE(contains(refused.err, "a.yaml:7: tensor: by this line the tensors of 2 ranks take"));
  EXPECT_EQ(run_command({RANKSIM_COMMAND, "run", file, "--memory", "4KiB"}).status, 0);
}

}  // namespace
}  // namespace ranksim::tests
