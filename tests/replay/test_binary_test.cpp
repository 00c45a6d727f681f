#include <algorithm>
#include <filesystem>

#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using Words = std::vector<std::string>;

class TestBinary : public ::testing::Test {
 protected:
  CommandResult run_subject(const std::string& name, Words flags = {}, Words variables = {}) const {
    flags.insert(flags.begin(), {REPLAY_SUBJECTS, "--gtest_filter=*." + name});
    variables.push_back("RANKSIM_RECORD_DIR=" + failures);
    return run_command(std::move(flags), std::move(variables));
  }

  /// Runs the command that a failure has printed after `label`, as a user's shell would.
  CommandResult follow(const CommandResult& failure, const std::string& label,
                       const std::string& more = "", Words variables = {}) const {
    variables.push_back("RANKSIM_RECORD_DIR=" + failures);
    return run_command({"sh", "-c", line_after(failure.out, "\n" + label) + more + " </dev/null"},
                       std::move(variables));
  }

  std::string only_recording() const {
    return std::filesystem::directory_iterator(failures)->path();
  }

  ScratchFolder folder;
  std::string failures = folder.path("a user's $failures");
};

TEST_F(TestBinary, AFailurePrintsACommandThatReplaysItAndPassesOnceItIsFixed) {
  const CommandResult failure = run_subject("Mismatches", {"--seed", "5"});
  const CommandResult replayed = follow(failure, "replay: ");
  EXPECT_EQ(replayed.status, 1);
  EXPECT_TRUE(contains(replayed.out, "replayed exactly"));
  EXPECT_EQ(line_after(replayed.out, "FAILED: "), line_after(failure.out, "FAILED: "));

  const CommandResult fixed = follow(failure, "replay: ", "", {"FIXED=1"});
  EXPECT_EQ(fixed.status, 0);
  EXPECT_TRUE(contains(fixed.out, "the program has changed"));
  EXPECT_TRUE(contains(fixed.out, "has mismatch by rank 2, but this run has no error"));
}

TEST_F(TestBinary, ARecordingPicksItsOwnTest) {
  run_subject("Differ/0");
  const CommandResult result =
      run_command({REPLAY_SUBJECTS}, {"RANKSIM_REPLAY=" + only_recording()});
  EXPECT_TRUE(contains(result.out, "Running 1 test "));
  EXPECT_TRUE(contains(result.out, "replayed exactly"));
}

TEST_F(TestBinary, ARecordingIsOfOneOfATestsRuns) {
  const CommandResult replayed =
      follow(run_subject("FailsInItsSecondRun", {"--seed", "9"}), "replay: ", " --gtest_repeat=2");
  EXPECT_TRUE(contains(replayed.out, "after seed 9"));
  const std::size_t second = replayed.out.find("iteration 2");
  EXPECT_FALSE(contains(replayed.out, "the digest differs"));
  EXPECT_TRUE(contains(replayed.out.substr(second), "replayed exactly"));
}

TEST_F(TestBinary, ARecordingThatIsNotUsedIsAnError) {
  run_subject("Mismatches");
  const CommandResult other = run_subject("Passes", {"--replay", only_recording()});
  EXPECT_EQ(other.status, 2);
  EXPECT_TRUE(contains(other.err, "nothing was replayed"));
  EXPECT_TRUE(contains(run_command({RANKSIM_COMMAND, "replay", only_recording()}).err,
                       "a recording of the test Subject.Mismatches"));
  EXPECT_TRUE(contains(
      run_subject("Passes", {"--replay", RANKSIM_SOURCE_DIR "/tests/replay/v1/crash.ranksim"}).err,
      "a recording of a scenario"));
}

TEST_F(TestBinary, AGivenFolderThatCannotBeWrittenIsReportedBeforeAnyTest) {
  failures = folder.write("file", "") + "/failures";
  const CommandResult refused = run_subject("Mismatches");
  EXPECT_EQ(refused.status, 2);
  EXPECT_TRUE(contains(refused.err, "failures: cannot write it: Not a directory"));
  EXPECT_EQ(refused.out, "");
}

TEST_F(TestBinary, ADefaultFolderThatCannotBeWrittenCostsOnlyTheRecording) {
  folder.write("ranksim-failures", "");
  const CommandResult failure =
      run_command({"env", "-C", folder.path(""), REPLAY_SUBJECTS, "--gtest_filter=*.Mismatches"});
  EXPECT_TRUE(contains(failure.err, "warning: there is no recording"));
  EXPECT_TRUE(contains(follow(failure, "replay: ").out, "error[mismatch]"));
}

TEST_F(TestBinary, SeedsFindsARaceAndShrinksIt) {
  EXPECT_EQ(run_subject("Races").status, 0);
  const CommandResult failure = run_subject("Races", {}, {"RANKSIM_SEEDS=40"});
  EXPECT_EQ(failure.status, 1);
  EXPECT_TRUE(contains(failure.out, "explored 40 seeds"));
  EXPECT_TRUE(contains(failure.out, "shrunk to 2 ranks"));
  EXPECT_TRUE(contains(follow(failure, "replay: ").out, "replayed exactly"));
  EXPECT_TRUE(contains(follow(failure, "rerun: ").out, "FAILED: 6 ranks"));
  EXPECT_EQ(run_subject("Races", {"--seeds", "40"}, {"FIXED=1"}).status, 0);
}

TEST_F(TestBinary, AfterASearchThatPassesTheTestHasItsUsualRun) {
  const CommandResult result = run_subject("Passes", {"--seeds", "3", "--jobs", "1"});
  EXPECT_EQ(result.out.find("explored"), result.out.rfind("explored"));
  EXPECT_EQ(result.status, 0);
  EXPECT_TRUE(contains(
      result.out, "explored 3 seeds, 1 of them twice: none had an error\nsaw 1 run, and seed 7"));
}

TEST_F(TestBinary, SeedsOutlivesARankThatAborts) {
  const CommandResult failure = run_subject("Aborts", {"--seeds", "2"});
  EXPECT_EQ(failure.status, 1);
  EXPECT_TRUE(contains(failure.out, "SIGABRT while rank 2 was running"));
  EXPECT_TRUE(contains(follow(failure, "replay: ").out, "replayed exactly"));
}

TEST_F(TestBinary, ARealFailureReplaysInTheEmulator) {
  const CommandResult failure = run_subject("FailsAnExpect", {"--backend", "tcp"});
  EXPECT_TRUE(contains(follow(failure, "replay: ").out,
                       "a run on tcp, and the same finding came back: check_failed by rank 1"));
}

TEST_F(TestBinary, StopAtShowsTheJob) {
  EXPECT_TRUE(
      contains(run_subject("Races", {"--stop-at", "30"}).out, "stopped after event 30, at "));
  EXPECT_TRUE(contains(follow(run_subject("ComesLate"), "replay: ", " --stop-at 20").out,
                       "rank 1: busy at "));
}

TEST_F(TestBinary, APictureIsOfTheFirstFailureOrOfEachRunInAFolder) {
  run_subject("Mismatches:*.ComesLate:*.Passes",
              {"--html", folder.path("page.html"), "--trace", folder.path("traces/")});
  EXPECT_TRUE(contains(read_file(folder.path("page.html")), "Subject.Mismatches"));
  for (const std::string name : {"Mismatches", "ComesLate", "Passes", "Passes.2"})
    EXPECT_TRUE(
        contains(read_file(folder.path("traces/Subject." + name + ".json")), "traceEvents"));
}

TEST_F(TestBinary, RefusesFlagsThatDoNotGoTogether) {
  const auto complaint = [&](const Words& flags) {
    const CommandResult result = run_subject("Passes", flags);
    EXPECT_EQ(result.status, 2);
    return result.err;
  };
  EXPECT_TRUE(contains(complaint({"--seeds", "0"}), "--seeds: expected a whole number, 1 or more"));
  EXPECT_TRUE(contains(complaint({"--seeds=9", "--backend=tcp"}), "--seeds needs the emulator"));
  EXPECT_TRUE(contains(complaint({"--seeds=9", "--replay=x"}), "expected one of them"));
  EXPECT_TRUE(contains(complaint({"--break=yes"}), "--break: expected no value"));
  EXPECT_TRUE(contains(complaint({"--replay", folder.path("none")}), "cannot read it"));
}

class UnderGdb : public TestBinary {
 protected:
  void SetUp() override {
    if (is_sanitized) GTEST_SKIP() << "LeakSanitizer does not work under a debugger";
    if (run_command({"sh", "-c", "command -v gdb"}).status == 0) return;
    ASSERT_FALSE(env_flag("RANKSIM_SKIP_NOTHING", false)) << "there is no gdb";
    GTEST_SKIP() << "there is no gdb";
  }

  /// "subjects.cpp:12\n", as a backtrace ends the frame of the line that has this comment.
  static std::string frame_at(const std::string& comment) {
    const std::string source = read_file(RANKSIM_SOURCE_DIR "/tests/replay/subjects.cpp");
    const std::string before = source.substr(0, source.find("// " + comment));
    return "subjects.cpp:" + std::to_string(std::ranges::count(before, '\n') + 1) + "\n";
  }

  std::string debug(const std::string& name, Words flags = {}) const {
    flags.insert(flags.begin(), {"gdb", "-nx", "-batch", "-ex", "run", "-ex", "backtrace -full",
                                 "--args", REPLAY_SUBJECTS, "--gtest_filter=*." + name, "--break"});
    const CommandResult result = run_command(std::move(flags), {"RANKSIM_RECORD_DIR=" + failures});
    return result.out + result.err;
  }
};

TEST_F(UnderGdb, BreakStopsOnTheCulpritsStackAtItsCall) {
  run_subject("Mismatches");
  const std::string text = debug("Mismatches", {"--replay", only_recording()});
  EXPECT_TRUE(contains(text, "SIGTRAP"));
  EXPECT_TRUE(contains(text, "count=3) at "));
  EXPECT_TRUE(contains(text, frame_at("The mismatch.")));
}

TEST_F(UnderGdb, BreakFindsACulpritThatAnotherRankNoticed) {
  for (const auto& [name, comment] :
       {std::pair{"ComesLate", "The checkpoint."}, {"FailsAnExpect", "The expectation."}}) {
    const std::string text = debug(name);
    EXPECT_TRUE(contains(text, frame_at(comment)));
    EXPECT_TRUE(contains(text, "rank = 1\n"));
  }
}

TEST_F(UnderGdb, BreakLetsACrashStopWhereItHappens) {
  EXPECT_TRUE(contains(debug("Aborts"), frame_at("The abort.")));
}

TEST_F(UnderGdb, BreakStartsGdbItselfIfNeedBe) {
  const CommandResult trapped = follow(run_subject("Mismatches"), "replay: ", " --break");
  EXPECT_TRUE(contains(trapped.err, frame_at("The mismatch.")));
  EXPECT_EQ(trapped.status, 1);
  EXPECT_EQ(run_command({REPLAY_SUBJECTS, "--gtest_filter=None.AtAll", "--break"}).status, 0);
}

}  // namespace
}  // namespace ranksim::tests
