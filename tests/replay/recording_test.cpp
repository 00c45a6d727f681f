#include "harness/recording/recording.hpp"

#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <ranksim/scenario.hpp>
#include <set>

#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"
#include "tests/support/recordings.hpp"

namespace ranksim::tests {
namespace {

using harness::Recording;

class Recordings : public ::testing::Test {
 protected:
  Report record(const Options& options = {.ranks = 4,
                                          .faults = {Fault::crash(2).during_call(2)}}) const {
    return run(options, summing(3), {.record = path});
  }

  std::string complaint(const std::string& text) const {
    return error_of<UsageError>([&] { Recording::load(folder.write("changed", text)); });
  }

  /// Its text with further fields, which take the place of any with their names.
  std::string with_fields(const std::string& fields) const {
    std::string text = read_file(path);
    return with_right_checksum(text.insert(text.rfind("\"checksum\""), fields + ",\n"));
  }

  /// Makes it the recording of an engine that gave another digest.
  void age(const std::function<void(Recording&)>& change = [](Recording&) {}) const {
    Recording recording = Recording::load(path);
    recording.release = "0.0.1";
    recording.engine = recording.report.digest = "0123456789abcdef";
    change(recording);
    recording.save(path);
  }

  ScratchFolder folder;
  std::string path = folder.path("run.ranksim");
};

TEST_F(Recordings, AreJsonAndReplayToTheSameReport) {
  const Report report = record();
  EXPECT_EQ(nlohmann::json::parse(read_file(path))["version"], 2);
  const Replay again = replay(path, summing(3));
  EXPECT_TRUE(again.same_digest && again.same_engine && again.same_finding);
  EXPECT_EQ(again.Report::to_json(), report.to_json());
  EXPECT_EQ(again.recorded.to_json(), report.to_json());
}

TEST_F(Recordings, KeepEveryOption) {
  const Options options{
      .ranks = 6,
      .seed = UINT64_MAX,
      .timeout = no_timeout,
      .algorithm = Algorithm::tree,
      .numerics = Numerics::hccl,
      .cluster = {.ranks_per_host = 2,
                  .intra_host = {3us, 1e9 / 3},
                  .inter_host = {7us, 1e8},
                  .jitter = 0.3,
                  .backlog = 9,
                  .overflow = BacklogOverflow::reset,
                  .start_skew = 1ms,
                  .socket_buffer = 4096,
                  .call_overhead = 1us},
      .store = StoreHost::rank0,
      .restarts = 1,
      .faults = {Fault::link(0, 1, {1ms, 1e6, 0.25}).at(1us).lasting(1s), Fault::slow(2, 1.1),
                 Fault::partition({4, 5}, true).at_event(50).lasting(1ms),
                 Fault::host_down(1).before_call(2).lasting(2ms),
                 Fault::random(2, {Fault::Kind::crash, Fault::Kind::nan}, {"\xff.cpp", 3})},
      .expect = Expectation{"deadlock", Ints{1}},
      .strict = true,
      .checks = {.add = {"precision"}, .drop = {"pairing"}},
      .limits = {.time = 1h, .events = 100'000, .memory = 1'000'000},
      .stack_size = 1U << 20U,
      .share_gpu = true,
      .schedule = Schedule::priority};
  const Report report = record(options);
  EXPECT_EQ(replay(path, summing(3)).Report::to_json(), report.to_json());
  const Options kept = Recording::load(path).options;
  EXPECT_TRUE(kept.strict && kept.numerics == options.numerics && kept.expect->culprits == Ints{1});
  EXPECT_EQ(kept.limits.memory, options.limits.memory);
  EXPECT_EQ(std::tie(kept.checks.add, kept.checks.drop, kept.limits.time, kept.limits.events,
                     kept.stack_size),
            std::tie(options.checks.add, options.checks.drop, options.limits.time,
                     options.limits.events, options.stack_size));
  const auto rest = [](const Options& o) {
    return std::tie(o.schedule, o.algorithm, o.restarts, o.share_gpu, o.cluster.backlog,
                    o.cluster.overflow, o.cluster.socket_buffer);
  };
  EXPECT_TRUE(rest(kept) == rest(options));
  EXPECT_EQ(kept.faults.back().terms().file, "\xff.cpp");
}

TEST_F(Recordings, CutShortAnywhereAreRefused) {
  record();
  const std::string text = read_file(path);
  EXPECT_TRUE(contains(complaint(""), "the file is empty"));
  for (std::size_t size = 1; size + 1 < text.size();
       size += size < 80 || size + 80 > text.size() ? 1 : 13)
    ASSERT_TRUE(contains(complaint(text.substr(0, size)), "truncated")) << size;
}

TEST_F(Recordings, EditedAnywhereAreRefused) {
  record();
  const std::string text = read_file(path);
  for (std::size_t place = 0; place < text.size(); place += is_sanitized ? 17 : 1) {
    std::string edited = text;
    edited[place] = edited[place] == '0' ? '1' : '0';
    const std::string error = complaint(edited);
    ASSERT_TRUE(contains(error, place < 32 ? "recording" : "edited") || contains(error, "upgrade"))
        << place << ": " << error;
  }
  EXPECT_TRUE(contains(complaint(nlohmann::ordered_json::parse(text).dump(2)), "reformatted"));
  EXPECT_TRUE(contains(complaint("ranks: 2\n"), "a scenario is for 'ranksim run'"));
}

TEST_F(Recordings, WithAValueOfTheWrongKindOrSizeNameItsField) {
  record();
  for (const auto& [fields, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"("options": {"ranks": 4294967298})", "options: expected ranks to be from 1"},
           {R"("options": {"seed": -1})", "options: seed: expected a whole number from 0"},
           {R"("options": {"timeout_ns": 1e300})", "timeout_ns: expected a whole number"},
           {R"("options": {"strict": 1})", "strict: expected true or false, got 1"},
           {R"("options": {"cluster": 7})", "cluster: expected an object, got 7"},
           {R"("options": {"faults": {}})", "faults: expected an array, got an object"},
           {R"("options": {"cluster": {"jitter": {"share": []}}})", "share: expected a number"},
           {R"("options": {"backend": "tcp"})", "expected the field 'calls'"},
           {R"("test": {"hex": 5})", "test: expected a string, got an object"}}) {
    EXPECT_TRUE(contains(complaint(with_fields(fields)), cause));
  }
}

TEST_F(Recordings, WithAReportThatNoRunCouldGiveAreRefused) {
  record();
  for (const auto& [report, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"("faults": [{"kind": "crash"}])", "crash: expected 1 rank, got 0"},
           {R"("findings": [{"faults": [{"kind": "corrupt", "ranks": [0]}]}])",
            "corrupt: expected 2 ranks, got 1"},
           {R"("restarts": [{"victims": [2147483647]}])", "expected a rank, got 2147483647"}}) {
    EXPECT_TRUE(
        contains(complaint(with_fields("\"report\": {" + report + "}")), "report: " + cause));
  }
}

TEST_F(Recordings, PastALimitOfTheirJsonNameIt) {
  record();
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_TRUE(contains(complaint(with_fields("\"a\": " + deep + ", \"b\": 1")),
                       "limit of 32 levels of nesting"));
  std::string wide = "\"a\": 1";
  for (int key = 0; key < 256; ++key) wide += ", \"" + std::to_string(key) + "\": 1";
  EXPECT_TRUE(contains(complaint(with_fields(wide)), "limit of 256 keys in one object"));
  const std::string quoted = with_fields(R"("test": "\")" + deep + '"');
  EXPECT_EQ(Recording::parse(quoted, path).provenance.test, '"' + deep);
}

TEST_F(Recordings, OfALaterFormatAskForAnUpgrade) {
  record();
  std::string text = read_file(path);
  text.replace(text.find("\"version\": 2"), 12, "\"version\": 3");
  EXPECT_TRUE(contains(complaint(text), "format version 3"));
}

TEST_F(Recordings, SurviveACheckoutOnWindows) {
  record();
  std::string text = "\xEF\xBB\xBF";
  for (const char letter : read_file(path))
    text += letter == '\n' ? "\r\n" : std::string(1, letter);
  EXPECT_TRUE(replay(folder.write("windows", text), summing(3)).same_digest);
}

TEST_F(Recordings, AreWrittenWholeOrNotAtAll) {
  record();
  age();
  const std::string earlier = read_file(path);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit full_disk{200, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full_disk);
  const std::string error = error_of<UsageError>([&] { record(); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(contains(error, "run.ranksim: cannot write it"));
  EXPECT_EQ(read_file(path), earlier);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path("")), {}), 1);
}

TEST_F(Recordings, OfAnotherEngineSaySoAndWhetherTheFindingCameBack) {
  record();
  age();
  const Replay same = replay(path, summing(3));
  EXPECT_TRUE(!same.same_engine && !same.same_digest && same.same_finding);
  EXPECT_TRUE(contains(same.to_text(),
                       "the engine has changed since ranksim 0.0.1 recorded it\n"
                       "the same finding came back: rank_lost by rank 2\n"));
  age([](Recording& old) { old.report.findings[0].culprits = {1}; });
  EXPECT_TRUE(
      contains(replay(path, summing(3)).to_text(),
               "the recording has rank_lost by rank 1, but this run has rank_lost by rank 2"));
  EXPECT_TRUE(contains(replay(path, summing(3)).to_text(), "the recorded report was:\n"));
}

TEST_F(Recordings, OfAnotherProgramBlameThatAndNotTheEngine) {
  record();
  const Replay other = replay(path, summing(1));
  EXPECT_TRUE(other.same_engine && !other.same_digest && !other.same_finding);
  EXPECT_TRUE(contains(other.to_text(), "the program has changed"));
}

Options crash_at_event(std::int64_t event) {
  return {.ranks = 4, .faults = {Fault::crash(2).at_event(event)}};
}

TEST_F(Recordings, OfAnotherEngineTryNearbyEventCounts) {
  const auto events =
      static_cast<std::int64_t>(run({.ranks = 4, .sockets_only = true}, summing(3)).events);
  ASSERT_TRUE(has_only(record(crash_at_event(events / 2)), "rank_lost", {2}));
  // As if that engine had had more events to a call.
  age([&](Recording& old) { old.options = crash_at_event(events + 10); });
  const Replay again = replay(path, summing(3));
  EXPECT_TRUE(has_only(again, "rank_lost", {2}));
  EXPECT_TRUE(contains(again.to_text(), "the same finding came back with the faults changed"));
}

TEST_F(Recordings, OfAnotherEngineTryTheFaultsThatFired) {
  record();
  age([](Recording& old) { old.options.faults = {Fault::random(1, {Fault::Kind::slow})}; });
  const Replay again = replay(path, summing(3));
  EXPECT_TRUE(has_only(again, "rank_lost", {2}));
  EXPECT_EQ(again.seed, again.recorded.seed);
}

// The files in v1/ are never changed or made again: they stand for those that users have kept.
const std::filesystem::path released = RANKSIM_SOURCE_DIR "/tests/replay/v1";

TEST(FormatVersion1, RecordingsStillGiveTheirFindings) {
  std::set<std::string> kinds;
  for (const auto& file : std::filesystem::directory_iterator(released)) {
    if (file.path().extension() != ".ranksim" || Recording::load(file.path()).provenance.command)
      continue;
    const Replay again = replay_scenario(file.path());
    const Finding& recorded = again.recorded.findings.at(0);
    ASSERT_FALSE(again.findings.empty()) << file;
    EXPECT_EQ(again.findings[0].kind, recorded.kind) << file;
    EXPECT_EQ(again.findings[0].culprits, recorded.culprits) << file;
    EXPECT_TRUE(again.same_finding) << file;
    kinds.insert(recorded.kind);
  }
  EXPECT_EQ(kinds.size(), 18U);
}

TEST(FormatVersion1, ACrashKeepsItsRanksAndSeedAndIsTheOnlyFinding) {
  for (const auto& [name, ranks, seed] :
       {std::tuple{"crash.ranksim", 8, first_wild_seed + 5}, {"crash_on_tcp.ranksim", 4, 0}}) {
    const Replay again = replay_scenario(released / name);
    EXPECT_TRUE(has_only(again.recorded, "rank_lost", {3}));
    EXPECT_TRUE(has_only(again, "rank_lost", {3}));
    EXPECT_EQ(std::pair(again.ranks, again.recorded.seed), std::pair(ranks, seed));
  }
}

TEST(FormatVersion1, RecordingsOpenWhole) {
  const std::function<void(const nlohmann::json&, const nlohmann::json&, const std::string&)>
      expect_kept = [&](const auto& stored, const auto& kept, const std::string& place) {
        if (!stored.is_structured()) {
          EXPECT_EQ(stored, kept) << place;
        } else if (stored.is_array()) {
          for (std::size_t index = 0; index < stored.size(); ++index)
            expect_kept(stored[index], kept.at(index), place + "/" + std::to_string(index));
        } else {
          for (const auto& [key, value] : stored.items())
            expect_kept(value, kept.at(key), (place + "/") += key);
        }
      };
  int opened = 0;
  for (const auto& file : std::filesystem::directory_iterator(released)) {
    if (file.path().extension() != ".ranksim") continue;
    ++opened;
    auto stored = nlohmann::json::parse(read_file(file.path()));
    stored.erase("version");
    stored.erase("checksum");
    expect_kept(stored, nlohmann::json::parse(Recording::load(file.path()).to_text()), file.path());
  }
  EXPECT_EQ(opened, 23);
}

TEST(Revival, TriesAPlanThatUsesTheLinkOfAFault) {
  const ScratchFolder folder;
  const std::string path = folder.path("flip.ranksim");
  run({.ranks = 4, .faults = {Fault::corrupt(2, 1)}, .tuning = {.variant = "tree"}}, summing(2),
      {.record = path});
  // As from an engine whose usual plan was the tree.
  Recording recording = Recording::load(path);
  recording.engine = "another";
  recording.options.tuning = {};
  recording.save(path);

  const Replay again = replay(path, summing(2));
  EXPECT_TRUE(again.same_finding);
  EXPECT_EQ(again.findings.at(0).kind, "corruption");
}

TEST(FormatVersion1, ARaceReturnsThoughItsSeedNoLongerLosesIt) {
  const ScratchFolder folder;
  Recording recording = Recording::load(released / "race.ranksim");
  const Scenario scenario = parse_scenario(recording.provenance.text, "race.yaml");
  recording.options.seed = recording.report.seed = 0;
  ASSERT_TRUE(run(recording.options, scenario.program).passed());
  recording.save(folder.path("race.ranksim"));
  const Replay again = replay_scenario(folder.path("race.ranksim"));
  EXPECT_TRUE(has_only(again, "store_lost", {0}));
  EXPECT_TRUE(contains(again.to_text(),
                       "the same finding came back with seed " + std::to_string(again.seed)));
}

// A commit that changes the engine's events changes this on purpose.
TEST(Engine, HasItsPinnedFingerprint) {
  EXPECT_EQ(harness::engine_fingerprint(), "c4d0a4e114c8120f");
}

TEST(FormatVersion1, AScenarioStillMeetsItsExpectation) {
  const Scenario scenario = load_scenario(RANKSIM_SOURCE_DIR "/tests/replay/v1/scenario.yaml");
  const Report report = run(scenario.options, scenario.program);
  EXPECT_TRUE(report.as_expected() && has_only(report, "rank_lost", {3})) << report.to_text();
  EXPECT_EQ(report.output(0, "gathered").to_vector<int>(), counting(8));
}

}  // namespace
}  // namespace ranksim::tests
