#include <csignal>

#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

CommandResult interrupted(std::vector<std::string> words) {
  words.insert(words.begin(), SUBJECTS);
  Command command(words, {"FAILURE=endless"});
  command.await_lines(words[1] == "cli" ? 2 : 6);
  command.signal(SIGINT);
  return command.finish();
}

TEST(CtrlC, EndsACommandWithItsReportAndItsFiles) {
  const ScratchFolder folder;
  const std::string recording = folder.path("run.ranksim");
  const CommandResult result =
      interrupted({"cli", "run", folder.write("job.yaml", "{ranks: 3, workload: subject}"),
                   "--record", recording, "--html", folder.path("run.html")});
  EXPECT_NE(result.status, 0);
  EXPECT_TRUE(contains(result.out, "interrupted"));
  EXPECT_TRUE(contains(result.out, "rank 1: "));
  EXPECT_TRUE(contains(read_file(folder.path("run.html")), "interrupted"));
  EXPECT_TRUE(contains(run_command({SUBJECTS, "cli", "replay", recording}, {"FAILURE=endless"}).out,
                       "error[limit]"));
}

TEST(CtrlC, EndsATestWithItsReport) {
  const CommandResult result = interrupted({"--gtest_filter=Way.RankTest", "--record-dir="});
  EXPECT_NE(result.status, 0);
  EXPECT_TRUE(contains(result.out, "interrupted"));
}

}  // namespace
}  // namespace ranksim::tests
