#include "tests/support/command.hpp"

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "harness/recording/recording.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;
using Words = std::vector<std::string>;

const std::string scenarios = RANKSIM_SOURCE_DIR "/scenarios/";

class ReplayCommand : public ::testing::Test {
 protected:
  CommandResult record(const std::string& file, Words flags = {}) const {
    flags.insert(flags.begin(), {RANKSIM_COMMAND, "run", file, "--json", "--record", path});
    return run_command(std::move(flags));
  }

  CommandResult replay(Words flags = {}) const {
    flags.insert(flags.begin(), {RANKSIM_COMMAND, "replay", path});
    return run_command(std::move(flags));
  }

  ScratchFolder folder;
  std::string path = folder.path("run.ranksim");
};

TEST_F(ReplayCommand, AThousandRecordingsReplayToTheirDigestsInFreshProcesses) {
  const Words bodies{
      "workload: {name: ddp, epochs: 1, samples: 128}", "workload: {name: elastic, epochs: 1}",
      "workload: port_probe_race",
      "restarts: 1\nstore: rank0\nsteps: [store_add: {key: n}, barrier, compute: 1ms, barrier]",
      R"(steps: [tensor: {name: x, shape: [300], fill: random},
                 {repeat: 3, steps: [all_reduce: {tensor: x}]}])"};
  const std::size_t count = is_sanitized ? 20 : 1000;
  std::set<std::string> digests;
  std::size_t failures = 0;
  for (std::size_t turn = 0; turn < count; ++turn) {
    const std::string file =
        folder.write("job.yaml", "ranks: " + std::to_string(4 + (turn % 3)) + "\ntimeout: 5s\n" +
                                     bodies[turn % bodies.size()] +
                                     (turn % 7 == 0 ? "" : "\nfaults: [random: {count: 2}]"));
    const CommandResult first =
        record(file, {"--seed", std::to_string(turn + (turn % 2 * first_wild_seed))});
    ASSERT_LE(first.status, 1) << first.err;
    std::filesystem::remove(file);
    const CommandResult second = replay({"--json"});
    json again = json::parse(second.out);
    ASSERT_EQ(again["replay"]["same_digest"], true);
    again.erase("replay");
    ASSERT_EQ(again, json::parse(first.out));
    ASSERT_EQ(second.status, first.status);
    digests.insert(again["digest"]);
    failures += first.status == 1 ? 1U : 0U;
  }
  EXPECT_EQ(digests.size(), count);
  EXPECT_TRUE(failures > count / 5 && failures < count) << failures;
}

TEST_F(ReplayCommand, QuotesTheRecordedLinesAndNotTheFilesOfToday) {
  record(folder.write("job.yaml", "ranks: 2\nsteps: [{barrier: {}, only: 0}]  # As it was.\n"));
  folder.write("job.yaml", "ranks: 2\nsteps: []\n");
  EXPECT_TRUE(contains(replay().out, "# As it was."));
}

TEST_F(ReplayCommand, FailsIfTheDigestDiffersUnlessTheEngineHasChanged) {
  record(scenarios + "crash.yaml");
  EXPECT_EQ(replay().status, 0);
  auto recording = harness::Recording::load(path);
  recording.report.digest = "0123456789abcdef";
  recording.save(path);
  EXPECT_EQ(replay().status, 1);
  recording.engine = "another";
  recording.save(path);
  EXPECT_EQ(replay().status, 0);
  recording.report.findings[0].kind = "deadlock";
  recording.save(path);
  EXPECT_EQ(replay().status, 1);
}

TEST_F(ReplayCommand, StopsAtAnEventWithTheScenariosNames) {
  record(scenarios + "crash.yaml");
  const std::string event = line_after(replay().out, "add --stop-at ");
  EXPECT_TRUE(
      contains(replay({"--stop-at", event.substr(0, event.find(' '))}).out, "rank 3: lost"));
  const CommandResult text = replay({"--stop-at", "100"});
  EXPECT_EQ(text.status, 0);
  EXPECT_TRUE(contains(text.out, "tensor 'grad': bfloat16 [1024]"));
  const json snapshot = json::parse(replay({"--stop-at", "100", "--json"}).out)["snapshot"];
  EXPECT_EQ(snapshot["event"], 100);
  EXPECT_EQ(snapshot["ranks"][7]["tensors"][0]["name"], "grad");
}

TEST_F(ReplayCommand, DrawsWhatRunDraws) {
  record(scenarios + "crash.yaml",
         {"--trace", folder.path("1.json"), "--html", folder.path("1.html")});
  replay({"--trace", folder.path("2.json"), "--html", folder.path("2.html")});
  EXPECT_GT(json::parse(read_file(folder.path("1.json")))["traceEvents"].size(), 50U);
  EXPECT_TRUE(contains(read_file(folder.path("1.html")), "rank 3 crashed at"));
  for (const std::string ending : {".json", ".html"})
    EXPECT_EQ(read_file(folder.path("1" + ending)), read_file(folder.path("2" + ending)));
}

TEST_F(ReplayCommand, GivesARealRunsDiagnosisInTheEmulator) {
  for (const std::string name : {"crash", "field_cases/counts_differ", "field_cases/uneven_batches",
                                 "field_cases/both_send_first", "field_cases/padded_metric"}) {
    const json real = json::parse(
        record(scenarios + name + ".yaml", {"--backend", "tcp", "--timeout", "3s"}).out);
    const CommandResult result = replay({"--json"});
    EXPECT_EQ(result.status, 0) << result.out;
    const json again = json::parse(result.out);
    EXPECT_EQ(again["backend"], "emulator");
    for (const char* const field : {"kind", "culprits"})
      EXPECT_EQ(again["findings"].at(0)[field], real["findings"].at(0)[field]) << name;
  }
}

TEST_F(ReplayCommand, RefusesBadInputWithStatusTwo) {
  const auto complaint = [](const CommandResult& result) {
    EXPECT_EQ(std::pair(result.status, result.out), std::pair(2, std::string()));
    return result.err;
  };
  const std::string file = folder.write("job.yaml", "ranks: 2");
  EXPECT_TRUE(contains(complaint(replay()), "run.ranksim: cannot read it: No such file"));
  EXPECT_TRUE(contains(complaint(record(file, {file})), "take one scenario"));
  EXPECT_TRUE(contains(complaint(record(file, {"--html", file})), "named twice"));
  record(file);
  EXPECT_TRUE(contains(complaint(replay({"--stop-at", "9999"})), "expected an event from 1 to "));
  EXPECT_TRUE(contains(complaint(replay({"--trace", path})), "named twice"));
  folder.write("run.ranksim", read_file(path).substr(0, 300));
  EXPECT_TRUE(contains(complaint(replay()), "run.ranksim: this recording is truncated"));
}

TEST_F(ReplayCommand, AnInterruptedRealRunIsStillJudgedAndRecorded) {
  const std::string file =
      folder.write("job.yaml", "ranks: 2\nsteps: [{compute: 1h, only: 1}, barrier]");
  Command command({RANKSIM_COMMAND, "run", file, "--backend", "tcp", "--record", path});
  command.await_lines(1);
  std::this_thread::sleep_for(std::chrono::seconds(2));
  command.signal(SIGTERM);
  const CommandResult result = command.finish();
  EXPECT_EQ(result.status, -1);
  EXPECT_TRUE(contains(result.out, "when the run was interrupted"));
  const CommandResult replayed = run_command({"sh", "-c", line_after(result.out, "\nreplay: ")});
  EXPECT_TRUE(contains(replayed.out, "when the run was interrupted"));
  EXPECT_TRUE(contains(replayed.out, "culprit: rank 1\n"));
}

TEST_F(ReplayCommand, ARealStoreThatWentWithItsRankIsBlamedOnThat) {
  const std::string file = folder.write("job.yaml", R"(ranks: 2
store: rank0
steps: [barrier, {compute: 1s, only: 1}, store_add: {key: a}, barrier]
faults: [crash: {rank: 0, before_call: 2}]
expect: {finding: rank_lost, culprits: [0]}
)");
  EXPECT_EQ(record(file, {"--backend", "tcp"}).status, 0);
  EXPECT_EQ(replay().status, 0);
}

TEST_F(ReplayCommand, AnOutputKeepsTheLogThatItLeadsToAndTheModeOfItsFile) {
  const std::string file = scenarios + "all_reduce.yaml";
  const std::string log = folder.write("log", "earlier\n");
  run_command(
      {"sh", "-c", R"("$0" run "$1" --trace /dev/stdout >>"$2")", RANKSIM_COMMAND, file, log});
  EXPECT_TRUE(read_file(log).starts_with("earlier\n"));
  EXPECT_TRUE(contains(read_file(log), "traceEvents"));

  using std::filesystem::perms;
  std::filesystem::permissions(folder.write("run.ranksim", ""),
                               perms::owner_read | perms::owner_write);
  record(file);
  EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_read | perms::owner_write);
}

}  // namespace
}  // namespace ranksim::tests
