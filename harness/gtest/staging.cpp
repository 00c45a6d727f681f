#include "harness/gtest/staging.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>

#include "harness/gtest/flags.hpp"
#include "harness/gtest/recorded_test.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/replay/filed_run.hpp"
#include "harness/replay/replayer.hpp"
#include "harness/replay/trap.hpp"
#include "harness/report/text.hpp"
#include "harness/sandbox/sandbox.hpp"
#include "harness/search/plan_search.hpp"
#include "harness/state/settings.hpp"

namespace ranksim::harness {
namespace {

/// A picture that is one file keeps the first failure.
bool has_had_failure = false;

class Stager {
 public:
  Stager(const Options& options, const detail::Program& program)
      : options_(with_test_flags(options, flags_)),
        has_own_seed_(options.seed.has_value()),
        program_(program) {}

  Staged stage() const {
    if (!flags_.replay.empty()) {
      if (const Recording* const recording = recording_of(run_, flags_.replay))
        return replay(*recording);
    } else if (!is_real(options_)) {
      if (auto found = searches() ? search() : inspect()) return *std::move(found);
    }
    return run_once();
  }

 private:
  bool searches() const {
    if (flags_.search.options.plans > 0) return obstacle_to_plan_search(options_).empty();
    return flags_.search.has_seeds && !has_own_seed_;
  }
  bool stops_inside() const { return flags_.inspection.stop_at || flags_.inspection.trap; }

  Staged run_once() const {
    FiledRun filed(options_, program_, run_,
                   {.trace = picture_path(flags_.inspection.trace, ".json"),
                    .html = picture_path(flags_.inspection.html, ".html")},
                   !flags_.search.options.record_dir.empty());
    filed.write_files();
    std::string footer;
    if (fails_the_test(filed.outcome()))
      footer = commands(filed.is_the_writer() ? save(filed.recording()) : "",
                        filed.outcome().report, options_.tuning.variant);
    // The process ends with `filed`, before GoogleTest could say anything.
    if (posix::Interruption::is_pending())
      fmt::print("{}{}\n", filed.outcome().report.to_text(), footer);
    return {std::move(filed.outcome()), std::move(footer)};
  }

  /// Nothing if every seed is right. The test then has its usual run, whose effects it can see.
  std::optional<Staged> search() const {
    SearchOptions search = flags_.search.options;
    // An expectation names ranks and counts on faults, so it would not hold for a smaller case.
    search.shrink = !options_.expect || search.plans > 0;
    const posix::Interruption interruption;
    // Under ctest, a launcher's tasks may be at different tests, so they share only if asked to.
    Sharding sharding = flags_.search.sharding(Sharding::Mode::none);
    // What the test does next depends on the result, and all tasks must stay in step.
    sharding.tells_all_tasks = true;
    Searched searched =
        search_seeds({options_, program_}, Draft::of(options_, program_), search,
                     {.is_wrong = fails_the_test, .sharding = sharding, .provenance = run_});
    const std::string summary = format_search(searched.exploration, false);
    if (!searched.wrong_seed) {
      fmt::print("{}", summary);
      return posix::Interruption::is_pending() ? std::nullopt : inspect();
    }
    const Recording recording = Recording::of(searched.exploration.options, run_, searched.outcome);
    Report found = recording.report;
    found.seed = *searched.wrong_seed;
    const std::string& variant = searched.exploration.options.tuning.variant;
    Staged staged{std::move(searched.outcome), summary + commands(save(recording), found, variant)};
    staged.outcome.report.findings = searched.exploration.findings;
    if (posix::Interruption::is_pending()) {
      fmt::print("{}{}\n", staged.outcome.report.to_text(), staged.footer);
    } else if (stops_inside() || !(flags_.inspection.trace + flags_.inspection.html).empty()) {
      look_at(recording);
    }
    return staged;
  }

  /// Nothing unless there is something to stop at.
  std::optional<Staged> inspect() const {
    if (!stops_inside()) return std::nullopt;
    Outcome outcome = carry_out_apart(options_, program_, flags_.search.options.patience);
    const bool is_wrong = fails_the_test(outcome);
    if (!flags_.inspection.stop_at && !is_wrong) return std::nullopt;
    const Recording recording = Recording::of(options_, run_, outcome);
    look_at(recording);
    return Staged{
        std::move(outcome),
        is_wrong ? commands(save(recording), recording.report, options_.tuning.variant) : ""};
  }

  Staged replay(Recording recording) const {
    // The test says what is right today.
    if (recording.options.expect) recording.options.expect = options_.expect;
    Replayed replayed = look_at(recording);
    const std::string comparison = format_comparison(replayed.replay);
    if (!fails_the_test(replayed.outcome)) fmt::print("{}", comparison);
    return {std::move(replayed.outcome),
            comparison + (stops_inside() ? "" : format_ways_in(replayed.replay))};
  }

  Replayed look_at(const Recording& recording) const {
    if (flags_.inspection.trap) enter_debugger();
    Replayed replayed = replay_recording(recording, program_,
                                         {.stop_at = flags_.inspection.stop_at,
                                          .trap = flags_.inspection.trap,
                                          .trace = picture_path(flags_.inspection.trace, ".json"),
                                          .html = picture_path(flags_.inspection.html, ".html")});
    if (replayed.replay.snapshot) fmt::print("{}", replayed.replay.snapshot->to_text());
    return replayed;
  }

  std::string title() const {
    return run_.title() + (run_.run > 1 ? fmt::format(".{}", run_.run) : "");
  }

  std::string picture_path(const std::string& path, std::string_view ending) const {
    std::error_code error;
    if (path.ends_with('/') || std::filesystem::is_directory(path, error))
      return place_in(path, title(), ending);
    return has_had_failure ? "" : path;
  }

  /// Absolute, since ctest runs a test in some other folder than the user's.
  std::string save(const Recording& recording) const {
    if (run_.test.empty()) return {};
    const std::string path = save_recording(recording, flags_.search.options, true, title());
    return path.empty() ? path : std::filesystem::absolute(path).string();
  }

  /// `found` is the report of the run before any shrinking.
  std::string commands(const std::string& recording, const Report& found,
                       const std::string& variant) const {
    if (run_.test.empty()) return {};
    const std::string test = fmt::format(
        "{} {}{}", shell_word(program_invocation_name), shell_word("--gtest_filter=" + run_.test),
        run_.test.find("DISABLED_") == std::string::npos ? "" : " --gtest_also_run_disabled_tests");
    // A search's first run is made twice, and apart.
    const bool needs_search = flags_.search.has_seeds && !found.findings.empty() &&
                              found.findings.front().kind == "nondeterminism";
    const std::string by_seed =
        fmt::format("{} --seed {} --ranks {}{}{}{}{}\n", test, found.seed, options_.ranks,
                    backend_flags(options_), flags_.options.has("strict") ? " --strict" : "",
                    needs_search ? " --seeds 1" : "",
                    variant.empty() ? "" : " --variant " + shell_word(variant));
    if (recording.empty()) return fmt::format("{} {}", replay_label(found), by_seed);
    return fmt::format("replay: {} --replay {}{}\nrerun: {}", test, shell_word(recording),
                       flags_for_earlier_runs(), by_seed);
  }

  /// What they give may be the recorded run's input.
  std::string flags_for_earlier_runs() const {
    if (run_.run == 1) return {};
    const Options given = flags_.options.values();
    return (given.seed ? fmt::format(" --seed {}", *given.seed) : "") +
           (flags_.options.ranks() ? fmt::format(" --ranks {}", given.ranks) : "");
  }

  const TestFlags flags_ = test_flags();
  const Provenance run_ = next_test_run();
  const Options options_;
  const bool has_own_seed_;
  const detail::Program& program_;
};

}  // namespace

bool is_skipped(const Outcome& outcome) { return outcome.first_skip && outcome.report.passed(); }

bool fails_the_test(const Outcome& outcome) {
  // Expecting some other finding does not excuse a failed EXPECT, even one that is merged into it.
  const std::optional<Expectation>& expectation = outcome.report.expectation;
  const bool has_unexpected_failed_check =
      outcome.has_failed_a_check && !(expectation && expectation->finding == "check_failed");
  return !is_skipped(outcome) && (!outcome.report.as_expected() || has_unexpected_failed_check);
}

Staged stage_test_run(const Options& options, const detail::Program& program) {
  require_outside_any_rank("run");
  Staged staged = Stager(options, program).stage();
  has_had_failure |= fails_the_test(staged.outcome);
  return staged;
}

}  // namespace ranksim::harness
