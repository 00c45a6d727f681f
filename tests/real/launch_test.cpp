#include <csignal>
#include <fstream>
#include <thread>

#include "tests/real/real_support.hpp"

namespace ranksim::tests {
namespace {

std::vector<std::string> subject(const std::string& name) {
  return {REAL_SUBJECTS, "--backend", "tcp", "--gtest_filter=Subject." + name};
}

/// A zombie that nobody has reaped counts as gone.
bool is_gone_soon(int process) {
  for (int turn = 0; turn < 1000; ++turn) {
    std::string id;
    std::string name;
    std::string state = "Z";
    std::ifstream("/proc/" + std::to_string(process) + "/stat") >> id >> name >> state;
    if (state == "Z") return true;
    std::this_thread::sleep_for(10ms);
  }
  return false;
}

TEST(Alone, AnExpectThatFailsInOneProcessFailsTheTest) {
  const CommandResult result = run_command(subject("FailsOnRank1"));
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(contains(result.out, "error[check_failed]: rank 1: Expected: (self.rank()) != (1)"));
  EXPECT_TRUE(contains(result.out, "--seed 0 --ranks 3 --backend tcp"));
}

TEST(Alone, AnExpectThatFailsOnAnotherThreadDoesToo) {
  const CommandResult result = run_command(subject("FailsOnAThread"));
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(contains(result.out, "error[check_failed]: rank 1: Failed"));
}

TEST(Alone, ASkipInOneProcessSkipsTheTest) {
  const CommandResult result = run_command(subject("SkipsOnRank1"));
  EXPECT_EQ(result.status, 0);
  EXPECT_TRUE(contains(result.out, "not today\n[  SKIPPED ]"));
}

TEST(Alone, LabelsEachLineWithItsRank) {
  const CommandResult result = run_command(subject("Prints"));
  for (const std::string label : {"[rank 0] ", "[rank 1] "}) {
    EXPECT_TRUE(contains(result.out, label + "one\n"));
    EXPECT_TRUE(contains(result.out, label + "two\n"));
    EXPECT_TRUE(contains(result.err, label + "three\n"));
  }
  EXPECT_TRUE(contains(result.err, " s] four\n"));
  EXPECT_EQ(result.out.find("[ RUN "), result.out.rfind("[ RUN "));
}

TEST(Alone, LeavesNoProcessBehindWhenItIsInterruptedOrKilled) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    std::vector<std::string> arguments = subject("SaysWhoItIsAndWaits");
    // A shell may have started the tests with SIGINT ignored.
    arguments.insert(arguments.begin(), {"env", "--default-signal=INT"});
    Command command(arguments);
    constexpr int lines_of_gtest = 5;
    const std::string out = command.await_lines(lines_of_gtest + 2);
    command.signal(signal);
    EXPECT_EQ(command.finish().status, -1);
    for (const std::string label : {"[rank 0] ", "[rank 1] "}) {
      ASSERT_TRUE(contains(out, label));
      EXPECT_TRUE(is_gone_soon(std::stoi(out.substr(out.find(label) + label.size()))));
    }
  }
}

TEST(Alone, LeavesNoProcessBehindAfterAFailure) {
  const Options options{.timeout = 500ms, .faults = {Fault::hang(1).before_call(1)}};
  const Report report = run_on(Backend::tcp, options, [](Rank& self) {
    self.output("id", self.full({}, getpid(), DType::int32));
    self.world().barrier();
  });
  EXPECT_FALSE(report.passed());
  EXPECT_NE(kill(report.output(1, "id").to_vector<int>()[0], 0), 0);
}

TEST(Alone, RefusesAFileByNameBeforeAnyRunsAndTakesATimeout) {
  const ScratchFolder folder;
  const std::string file =
      folder.write("a.yaml", "{ranks: 2, steps: [barrier], expect: {finding: overflow}}");
  const CommandResult refused =
      run_command({RANKSIM_COMMAND, "run", shipped("all_reduce"), file, "--backend", "tcp"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_EQ(refused.out, "");
  EXPECT_TRUE(contains(refused.err, "a.yaml: options: expect names overflow"));

  const CommandResult frozen =
      run_command({RANKSIM_COMMAND, "run", shipped("field_cases/peer_frozen"), "--backend", "tcp",
                   "--timeout", "1s"});
  EXPECT_EQ(frozen.status, 0);
  EXPECT_TRUE(contains(frozen.out, "--timeout 1s --backend tcp"));
}

TEST(StoreCommand, ServesUntilItIsKilledAndRefusesATakenPort) {
  const Command server({RANKSIM_COMMAND, "store", "--port", "0"});
  const std::string line = server.await_lines(1);
  ASSERT_TRUE(contains(line, "serving a store at 127.0.0.1:"));
  const Address address =
      Address::parse(line.substr(line.rfind(' ') + 1, line.size() - line.rfind(' ') - 2));
  const Program count = [&](Rank& self) {
    self.output("count", self.full({}, StoreClient(address).add("count", 1)));
  };
  run_on(Backend::tcp, {.ranks = 3}, count);
  EXPECT_EQ(run_on(Backend::tcp, {.ranks = 1}, count).output(0, "count").to_vector<int>()[0], 4);

  const CommandResult second =
      run_command({RANKSIM_COMMAND, "store", "--port", std::to_string(address.port)});
  EXPECT_EQ(second.status, 2);
  EXPECT_TRUE(contains(second.err, "Address already in use"));
  EXPECT_TRUE(contains(run_command({RANKSIM_COMMAND, "store", "--port", "x"}).err,
                       "--port: expected a whole number from 0 to 65535"));
}

}  // namespace
}  // namespace ranksim::tests
