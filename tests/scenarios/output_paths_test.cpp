#include <filesystem>

#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using Words = std::vector<std::string>;

class OutputPaths : public ::testing::Test {
 protected:
  ScratchFolder folder;
  std::string scenario = RANKSIM_SOURCE_DIR "/scenarios/crash.yaml";
};

TEST_F(OutputPaths, OneThatCannotBeWrittenIsReportedBeforeTheRun) {
  const std::string marker = folder.path("ran");
  const std::vector<std::pair<std::string, std::string>> paths{
      {folder.path("absent/out"), ": cannot write it: No such file or directory"},
      {folder.path(""), ": cannot write it: Is a directory"},
      {folder.write("file", "") + "/out", ": cannot write it: Not a directory"}};
  const std::vector<Words> commands{
      {"run", scenario, "--record"},        {"run", scenario, "--html"},
      {"run", scenario, "--trace"},         {"explore", scenario, "--record"},
      {"exec", "--ranks", "1", "--report"}, {"import", "absent", "--output"}};
  for (const auto& [path, cause] : paths) {
    for (Words command : commands) {
      const bool is_exec = command[0] == "exec";
      command.insert(command.begin(), RANKSIM_COMMAND);
      command.push_back(path);
      if (is_exec) command.insert(command.end(), {"--", "touch", marker});
      const CommandResult result = run_command(command);
      EXPECT_EQ(result.status, 2) << command[1];
      EXPECT_TRUE(contains(result.err, path + cause)) << command[1];
      EXPECT_FALSE(contains(result.out, "virtual time"));
    }
  }
  EXPECT_FALSE(std::filesystem::exists(marker));
}

TEST_F(OutputPaths, AWriteThatFailsHalfwayLeavesTheOldFileAndNoOther) {
  for (const char* const flag : {"--record", "--html", "--trace"}) {
    const std::string path = folder.write("out", "");
    run_command({RANKSIM_COMMAND, "run", scenario, "--seed=1", flag, path});
    const std::string before = read_file(path);
    ASSERT_NE(before, "") << flag;
    // Through a pipe, since the limit holds for the files that catch the output too.
    const CommandResult result =
        run_command({"sh", "-c", R"({ (ulimit -f 1; exec "$@") 2>&1; echo "status $?"; } | cat)",
                     "sh", RANKSIM_COMMAND, "run", scenario, flag, path});
    EXPECT_TRUE(contains(result.out, "out: cannot write it: File too large"));
    EXPECT_TRUE(contains(result.out, "status 2"));
    EXPECT_EQ(read_file(path), before);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path("")), {}), 1);
  }
}

TEST_F(OutputPaths, AFullDiskIsNamedAlsoForStandardOutput) {
  const CommandResult file = run_command({RANKSIM_COMMAND, "run", scenario, "--html", "/dev/full"});
  EXPECT_EQ(file.status, 2);
  EXPECT_TRUE(contains(file.err, "/dev/full: cannot write it: No space left on device"));

  const CommandResult report = run_command(
      {"sh", "-c", R"(exec "$@" >/dev/full)", "sh", RANKSIM_COMMAND, "run", scenario, "--json"});
  EXPECT_EQ(report.status, 2);
  EXPECT_TRUE(contains(report.err, "No space left on device"));
}

}  // namespace
}  // namespace ranksim::tests
