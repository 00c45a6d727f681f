#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/exec/secrets.hpp"
#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

class Outputs : public ::testing::Test {
 protected:
  static CommandResult ranksim(std::vector<std::string> words) {
    words.insert(words.begin(), RANKSIM_COMMAND);
    return run_command(std::move(words));
  }

  ScratchFolder folder;
  std::string failing = folder.write("job.yaml", "ranks: 2\nsteps: [{barrier: {}, only: 0}]\n");
};

TEST_F(Outputs, ReplaceOnlyTheirOwnKind) {
  const std::string dumps = RANKSIM_SOURCE_DIR "/docs/examples/dumps/skipped";
  const std::vector<std::vector<std::string>> writers{
      {"run", failing, "--record"},
      {"run", failing, "--html"},
      {"run", failing, "--trace"},
      {"explore", failing, "--seeds=1", "--record-dir=", "--shrunk"},
      {"import", dumps, "--output"}};
  for (const auto& first : writers) {
    const std::string path = folder.write("output", "");
    const auto write = [&](std::vector<std::string> words) {
      words.push_back(path);
      return ranksim(std::move(words));
    };
    ASSERT_LE(write(first).status, 1);
    const std::string text = read_file(path);
    for (const auto& second : writers) {
      const CommandResult result = write(second);
      EXPECT_EQ(result.err.find("would be written over") != std::string::npos, first != second)
          << result.err;
      EXPECT_EQ(read_file(path), text);
    }
  }
}

TEST_F(Outputs, LeaveAUsersFilesAlone) {
  const std::string text = "# Has the words {\"passed\": and <title>ranksim</title>\n";
  const std::string mine = folder.write("mine.sh", "#!/bin/sh\n" + text);
  EXPECT_EQ(ranksim({"run", "--html", mine, failing}).status, 2);
  for (const char* const flag : {"--record", "--report"})
    EXPECT_TRUE(contains(ranksim({"exec", "--ranks=1", flag, mine, "--", "sh", mine}).err,
                         "mine.sh: it is not a"));
  EXPECT_EQ(read_file(mine), "#!/bin/sh\n" + text);
}

TEST_F(Outputs, AFlagIsNeverTakenForAValue) {
  const CommandResult empty = ranksim({"explore", failing, "--seeds=1", "--record-dir=", "--json"});
  EXPECT_EQ(nlohmann::json::parse(empty.out)["search"]["recording"], "");
  for (const char* const next : {"--no-shrink", "-j", "--unknown"}) {
    EXPECT_TRUE(contains(ranksim({"explore", failing, "--record-dir", next}).err,
                         "--record-dir: expected a value after it, got the flag"));
  }
  EXPECT_TRUE(contains(run_command({REPLAY_SUBJECTS, "--record-dir", "--break"}).err,
                       "--record-dir: expected a value after it"));
}

TEST_F(Outputs, AFlagWithoutEffectIsRefused) {
  EXPECT_TRUE(contains(ranksim({"run", failing, "--backend=tcp", "--schedule=priority"}).err,
                       "--schedule needs the emulator"));
  EXPECT_TRUE(contains(ranksim({"bench", "--meta", "-c", "1"}).err, "--check and --meta"));
  EXPECT_TRUE(contains(run_command({REPLAY_SUBJECTS, "--jobs=3"}).err, "expected --seeds too"));
}

TEST_F(Outputs, AStrictTestBinaryFailsOnAWarning) {
  std::vector<std::string> words{REPLAY_SUBJECTS, "--gtest_filter=*.Warns", "--record-dir="};
  EXPECT_EQ(run_command(words).status, 0);
  words.emplace_back("--strict");
  const std::string printed = run_command(words).out;
  EXPECT_TRUE(contains(printed, "error[unfired_fault]"));
  EXPECT_TRUE(contains(printed, "--ranks 2 --strict"));
}

TEST_F(Outputs, HaveTheSeedAsTextToo) {
  const std::string seed = "9007199254740993";
  EXPECT_EQ(
      nlohmann::json::parse(ranksim({"run", failing, "--json", "--seed", seed}).out)["seed_text"],
      seed);
}

TEST_F(Outputs, KeepOnlyThoseOfACommandsWordsThatAreNoSecret) {
  using Strings = std::vector<std::string>;
  const Strings plain{"torchrun",  "--nproc-per-node", "4",     "-m",   "my.train",
                      "--lr=1e-3", "--config",         failing, "--amp"};
  EXPECT_EQ(cli::without_secrets(plain), plain);
  EXPECT_EQ(
      cli::without_secrets({"env", "HF=abc", "--token=abc", "--pin", "1234", "-pabc", "--key", "-a",
                            "YWJj==", "https://a:b@c/?d=e", "-c", "x = 1", "--otp=1234"}),
      (Strings{"env", "HF=HIDDEN", "--token=HIDDEN", "--pin", "HIDDEN", "HIDDEN", "--key", "HIDDEN",
               "HIDDEN", "HIDDEN", "-c", "HIDDEN", "--otp=HIDDEN"}));
}

}  // namespace
}  // namespace ranksim::tests
