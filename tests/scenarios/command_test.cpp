#include "tests/support/command.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <ranksim/scenario.hpp>

#include "harness/recording/recording.hpp"
#include "harness/report/terminal.hpp"
#include "harness/search/progress_meter.hpp"
#include "tests/support/expectations.hpp"
#include "tests/support/vectors.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;

class Command : public ::testing::Test {
 protected:
  static CommandResult ranksim(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), RANKSIM_COMMAND);
    return run_command(std::move(arguments));
  }

  ScratchFolder folder;
  std::string passing = RANKSIM_SOURCE_DIR "/scenarios/all_reduce.yaml";
  std::string hanging = folder.write("hang.yaml", "ranks: 3\nsteps:\n- {barrier: {}, only: 0-1}\n");
};

TEST_F(Command, ReportsOnAScenarioThatPasses) {
  const CommandResult result = ranksim({"run", passing});
  EXPECT_EQ(result.status, 0);
  EXPECT_TRUE(contains(result.out, "output 'grad' on ranks 0-7: bfloat16 [1024] = [3.5, "));
  EXPECT_TRUE(contains(result.out, "\npassed: 8 ranks on the emulator, seed 0"));
}

TEST_F(Command, ExitsOneIfAnyScenarioFailsAndRunsThemAll) {
  const CommandResult result = ranksim({"run", hanging, passing});
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(contains(result.out, "hang.yaml:3: ranks 0-1: waiting in barrier #1 on world"));
  EXPECT_TRUE(contains(result.out, "1 of 2 scenarios passed"));
}

TEST_F(Command, ExitsZeroOnlyIfTheExpectationIsMet) {
  const std::string steps = "ranks: 3\nsteps: [{barrier: {}, only: 0-1}]\n";
  EXPECT_EQ(ranksim({"run", folder.write("met.yaml",
                                         steps + "expect: {finding: unmatched_call, culprits: 2}")})
                .status,
            0);
  EXPECT_EQ(
      ranksim({"run", folder.write("missed.yaml", steps + "expect: {finding: deadlock}")}).status,
      1);
}

TEST_F(Command, JsonIsOneLineForEachScenarioAndNothingElse) {
  const CommandResult result =
      ranksim({"run", "--json", passing, hanging, "--ranks", "4", "--seed", "7"});
  const std::size_t end_of_first = result.out.find('\n');
  const json first = json::parse(result.out.substr(0, end_of_first));
  const json second = json::parse(result.out.substr(end_of_first));

  EXPECT_EQ(first["ranks"], 4);
  EXPECT_EQ(first["seed"], 7);
  EXPECT_EQ(first["outputs"][3]["values"][1023], 1.5);
  EXPECT_EQ(second["findings"][0]["kind"], "unmatched_call");
}

TEST_F(Command, AnotherProcessGivesTheSameDigest) {
  Scenario scenario = load_scenario(passing);
  scenario.options.seed = 12;
  EXPECT_EQ(json::parse(ranksim({"run", passing, "--seed", "12", "--json"}).out)["digest"],
            run(scenario.options, scenario.program).digest);
}

TEST_F(Command, SaysItsVersion) {
  const CommandResult result = ranksim({"--version"});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "ranksim " RANKSIM_PROJECT_VERSION "\n");
}

TEST_F(Command, EveryHelpHasExamples) {
  EXPECT_TRUE(contains(ranksim({"--help"}).out, "Examples:"));
  for (const std::string command :
       {"run", "explore", "exec", "replay", "import", "precision", "bench", "store"}) {
    const CommandResult result = ranksim({command, "--help"});
    EXPECT_EQ(result.status, 0);
    EXPECT_TRUE(contains(result.out.substr(result.out.find("Examples:")), "ranksim " + command));
  }
  EXPECT_TRUE(contains(ranksim({"explor"}).err, "did you mean 'explore'?"));
}

TEST_F(Command, BadInputExitsTwoBeforeAnythingRuns) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"run", passing, folder.write("bad.yaml", "ranks: 2\nstep: []")},
       "bad.yaml:2: a scenario has no key 'step'"},
      {{"run", passing, "--sead", "1"}, "error: run has no flag '--sead'; did you mean '--seed'?"},
      {{"run", passing, "--html", "--json"},
       "--html: expected a value after it, got the flag '--json'"},
      {{"precision", "--ranks", "1,024"}, "--ranks: a comma separates the numbers here"},
      {{"run", folder.path("absent.yaml")}, "absent.yaml: cannot read it: No such file"},
      {{"run", folder.path("")}, "cannot read it: Is a directory"},
      {{"run", passing, "--ranks", "0"}, "--ranks: expected a whole number from 1"},
      {{"run", passing, "--seed=-1"}, "--seed: expected a whole number from 0"},
      {{"run", passing, "--backend", "gpu"}, "--backend: expected emulator, tcp or nccl"},
      {{"run", passing, "--jsn"}, "run has no flag '--jsn'"},
      {{"run"}, "FILE is required"},
      {{}, "A command, such as 'run', is required"}};
  for (const auto& [arguments, complaint] : cases) {
    const CommandResult result = ranksim(arguments);
    EXPECT_EQ(result.status, 2) << complaint;
    EXPECT_EQ(result.out, "");
    EXPECT_TRUE(contains(result.err, complaint));
  }
}

TEST_F(Command, ReplaysARecordingWhoseScenarioIsInLatin1) {
  const std::string path = folder.path("run.ranksim");
  ASSERT_EQ(ranksim({"run", passing, "--record", path}).status, 0);
  harness::Recording recording = harness::Recording::load(path);
  recording.provenance.text += "# caf\xE9\n";
  recording.save(path);

  EXPECT_TRUE(contains(ranksim({"replay", path}).out, "replayed exactly"));
}

TEST_F(Command, EndsAFailureWithACommandThatAShellCanReplay) {
  for (const std::string name : {"it's $(a) file.yaml", "two\nlines\x1b.yaml"}) {
    const std::string file = folder.write(name, "ranks: 2\nsteps: [{barrier: {}, only: 0}]\n");
    const std::string report = ranksim({"run", file, "--seed", "9", "--ranks", "3"}).out;
    const std::string command = report.substr(report.rfind("\nreplay: ") + 9);

    EXPECT_EQ(run_command({"/bin/bash", "-c", command}).out, report);
    EXPECT_EQ(report.find('\x1b'), std::string::npos);
  }
}

TEST(Colour, IsForATerminalThatWantsIt) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  if (terminal < 0) GTEST_SKIP() << "this system gives out no pseudo-terminal";
  setenv("TERM", "xterm", 1);
  unsetenv("NO_COLOR");
  EXPECT_TRUE(harness::takes_color(terminal));
  setenv("NO_COLOR", "1", 1);
  EXPECT_FALSE(harness::takes_color(terminal));
  unsetenv("NO_COLOR");
  close(terminal);
}

TEST_F(Command, ABackendThatCannotRunExitsThree) {
  const CommandResult result = run_command(
      {RANKSIM_COMMAND, "run", passing, "--backend", "nccl", "--json"}, {"CUDA_VISIBLE_DEVICES="});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(result.out, "");
}

TEST(ShippedScenarios, TheStragglerIsNamedInASmallerWorldToo) {
  std::string text = read_file(RANKSIM_SOURCE_DIR "/scenarios/large/straggler.yaml");
  text.replace(text.find("ranks: 16384"), 12, "ranks: 256");
  for (auto place = text.find("9001"); place != std::string::npos; place = text.find("9001"))
    text.replace(place, 4, "141");
  const Scenario scenario = parse_scenario(text, "straggler.yaml");
  const Report report = run(scenario.options, scenario.program);
  EXPECT_TRUE(has_only(report, "late_rank", {141}));
  EXPECT_TRUE(contains(report.to_text(), "waiting in all_reduce #2 on the group of ranks 0, 8"));
}

std::string output_of(const std::string& arguments, bool has_terminal) {
  const CommandResult result = run_command(
      {"sh", "-c", has_terminal ? R"(script -qec "$0" /dev/null </dev/null)" : R"(eval "$0")",
       harness::shell_word(RANKSIM_COMMAND) + " " + arguments},
      {"TERM=xterm"});
  return result.out + result.err;
}

TEST(Progress, IsShownForALongRunAndItsReplayOnATerminalAlone) {
  const ScratchFolder folder;
  const auto job = [&](const std::string& repeats) {
    return folder.write("job.yaml",
                        "ranks: 1\nsteps: [{repeat: " + repeats + ", steps: [compute: 1ms]}]");
  };
  const std::string line = " of virtual time, 0 of 1 rank ended";
  const std::string recording = folder.write("job.ranksim", "");
  EXPECT_TRUE(contains(output_of("run " + job("510000") + " --record " + recording, true), line));
  EXPECT_TRUE(contains(output_of("replay " + recording, true), line));
  EXPECT_FALSE(contains(output_of("run " + job("100"), true), line));
  EXPECT_FALSE(contains(output_of("run " + job("510000"), false), line));
}

TEST(ProgressDeathTest, IsShownOnceTheQuietTimeIsOverInEveryPass) {
  const auto print_what_is_shown = [] {
    const int errors = dup(STDERR_FILENO);
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    unlockpt(terminal);
    dup2(open(ptsname(terminal), O_RDWR | O_NOCTTY), STDERR_FILENO);
    setenv("TERM", "xterm", 1);
    harness::ProgressMeter progress(0s);
    progress.begin(3);
    progress.begin(3);
    for (int count = 0; count < 64; ++count) progress.observe({0, 5ms, detail::Synchronized{}});
    std::fputs("\n", stderr);
    char letter = 0;
    while (letter != '\n' && read(terminal, &letter, 1) == 1 && write(errors, &letter, 1) == 1) {
    }
    _exit(0);
  };
  EXPECT_EXIT(print_what_is_shown(), ::testing::ExitedWithCode(0),
              "pass 2: 64 events, 5 ms of virtual time, 0 of 3 ranks ended");
}

TEST(ShippedScenarios, EndAsTheyExpectWithTheSameOutputsOnEverySeed) {
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(RANKSIM_SOURCE_DIR "/scenarios")) {
    if (entry.path().extension() != ".yaml") continue;
    ++files;
    Scenario scenario = load_scenario(entry.path());
    std::vector<json> reports;
    for (const std::uint64_t seed : {0U, 1U, 2U}) {
      scenario.options.seed = seed;
      const Report report = run(scenario.options, scenario.program);
      EXPECT_TRUE(report.as_expected()) << entry.path() << "\n" << report.to_text();
      reports.push_back(json::parse(report.to_json()));
    }
    EXPECT_NE(reports[0]["digest"], reports[1]["digest"]) << entry.path();
    EXPECT_EQ(reports[0]["outputs"], reports[2]["outputs"]) << entry.path();
  }
  EXPECT_GE(files, 4);
}

}  // namespace
}  // namespace ranksim::tests
