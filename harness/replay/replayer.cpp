#include "harness/replay/replayer.hpp"

#include <ranksim/errors.hpp>
#include <ranksim/version.hpp>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "emulator/emulator.hpp"
#include "harness/pictures/recorder.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/replay/filed_run.hpp"
#include "harness/replay/reenactment.hpp"
#include "harness/replay/revival.hpp"
#include "harness/replay/snapshot.hpp"
#include "harness/replay/trap.hpp"
#include "harness/sandbox/sandbox.hpp"

namespace ranksim {
namespace harness {
namespace {

using namespace detail;

using Sight = std::function<std::string(const Event&, const JobState&, emulator::Controls*)>;

/// Ends its task at one event, with what is to be seen there.
class Lookout final : public Watcher {
 public:
  Lookout(std::uint64_t event, const Sight& sight, const ChildHandle& child)
      : event_(event), sight_(&sight), child_(&child) {}

  void watch(const Event& event, std::uint64_t number, const JobState& job) override {
    if (number != event_) return;
    // The time that this takes is not the rank's.
    emulator::leave_mishaps_alone();
    // An exception must not pass through the rank's program.
    try {
      child_->finish((*sight_)(event, job, controls));
    } catch (...) {
      child_->fail();
    }
  }

  emulator::Controls* controls = nullptr;

 private:
  std::uint64_t event_;
  const Sight* sight_;
  const ChildHandle* child_;
};

/// Makes the run as often as it takes. All but the last pass are forked, so that the program finds
/// its globals as they were, and a crash is reported rather than suffered.
class Replayer {
 public:
  Replayer(const Recording& recording, Performance performance, const ReplayOptions& options)
      : recording_(recording), perform_(std::move(performance)), options_(options) {}

  Outcome run_whole(emulator::Pulse* pulse) const {
    const bool wants_pictures = !options_.trace.empty() || !options_.html.empty();
    const bool is_inspected = options_.stop_at || options_.trap;
    std::optional<Recorder> recorder;
    std::vector<Watcher*> painters;
    if (wants_pictures) painters = {&recorder.emplace(recording_.options.ranks)};
    Outcome outcome;
    const auto paint = [&] {
      if (wants_pictures)
        write_pictures(*recorder, outcome.report, recording_.provenance, options_.trace,
                       options_.html);
      return std::string();
    };
    if (!is_inspected && !recording_.fatal_patience) {
      outcome = perform_({.watchers = painters, .pulse = pulse});
      paint();
      return outcome;
    }
    const ChildTask whole = [&](const ChildHandle& child) {
      return to_bytes(perform_({.pulse = child.pulse()}));
    };
    outcome = run_apart(whole, limits(is_inspected)).outcome(recording_.options);
    if (wants_pictures)
      look_at(outcome.report.events, painters, true, [&](auto&&...) { return paint(); });
    return outcome;
  }

  Snapshot take_snapshot(std::uint64_t number) const {
    return snapshot_from(look_at(number, {}, false, [&](auto&&... scene) {
      return to_bytes(snapshot_of(number, scene...));
    }));
  }

  void trap(const Outcome& outcome) const {
    const Report& report = outcome.report;
    std::optional<std::uint64_t> event = options_.stop_at;
    if (!event && outcome.fatal_patience) {
      // A crash stops the debugger by itself, and in a better place.
      if (report.findings.front().kind == "limit") event = report.events;
    } else if (!event) {
      if (report.findings.empty())
        reject({}, "--break: the run has no finding; add --stop-at EVENT to trap at an event");
      CulpritFinder finder(report.findings.front());
      event = parse_whole<std::uint64_t>(look_at(report.events, {&finder}, true, [&](auto&&...) {
        return std::to_string(finder.event());
      }));
    }
    Trap watcher(event.value_or(0), report);
    perform_({.watchers = {&watcher}});
  }

 private:
  ChildLimits limits(bool is_quiet) const {
    return {.patience = recording_.fatal_patience.value_or(no_timeout),
            .is_quiet = is_quiet,
            .outlives_mishaps = !recording_.fatal_patience};
  }

  std::string look_at(std::uint64_t event, std::vector<Watcher*> watchers, bool is_quiet,
                      const Sight& sight) const {
    const ChildTask task = [&](const ChildHandle& child) -> std::string {
      Lookout lookout(event, sight, child);
      watchers.push_back(&lookout);
      perform_({watchers, child.pulse(), &lookout.controls});
      reject({}, "the run ended before event {} this time, so it is not deterministic", event);
    };
    Return result = run_apart(task, limits(is_quiet));
    if (result.kind != Return::Kind::returned) {
      throw Error(fmt::format("cannot look at event {}: {}", event,
                              outcome_from(result.bytes).report.findings.at(0).message));
    }
    return std::move(result.bytes);
  }

  const Recording& recording_;
  Performance perform_;
  const ReplayOptions& options_;
};

Performance performance_of(const Recording& recording, const Program& program) {
  if (!recording.transcript) {
    if (!program)
      reject({}, "replay: expected the program that was recorded, got an empty function");
    return [&](const RunHooks& hooks) { return carry_out(recording.options, program, hooks); };
  }
  try {
    return reenactment_of(recording.options, *recording.transcript);
  } catch (const std::exception& error) {
    reject({}, "cannot replay this record of a real run: {}", error.what());
  }
}

}  // namespace

Replayed replay_recording(const Recording& recording, const Program& program,
                          const ReplayOptions& options, emulator::Pulse* pulse) {
  require_outside_any_rank("replay");
  require_writable(options.trace, trace_output);
  require_writable(options.html, page_output);
  const bool is_of_another_engine =
      recording.engine != engine_fingerprint() || recording.release != version();
  std::optional<Recording> revived;
  // A job of processes takes seconds for each run.
  if (is_of_another_engine && program && !recording.transcript && !recording.provenance.command)
    revived.emplace(recording).options = revive(recording, program);
  const Recording& performed = revived ? *revived : recording;
  const Replayer replayer(performed, performance_of(performed, program), options);
  Replayed result{{}, replayer.run_whole(pulse)};
  const Report& report = result.outcome.report;
  Replay& replay = result.replay;
  static_cast<Report&>(replay) = report;
  replay.recorded = recording.report;
  replay.recorded_by = recording.release;
  replay.same_digest = !recording.transcript && report.digest == recording.report.digest;
  // The fingerprint cannot see every change that a release makes.
  replay.same_engine = recording.engine == engine_fingerprint() &&
                       (replay.same_digest || recording.release == version());
  replay.same_finding = has_its_finding(recording.report, report, !recording.transcript);

  if (options.stop_at) {
    if (*options.stop_at < 1 || *options.stop_at > report.events) {
      reject({}, "--stop-at: expected an event from 1 to {}, got {}", report.events,
             *options.stop_at);
    }
    if (!options.trap) replay.snapshot = replayer.take_snapshot(*options.stop_at);
  }
  if (options.trap) replayer.trap(result.outcome);
  return result;
}

}  // namespace harness

Replay replay(const std::string& path, std::function<void(Rank&)> program,
              const ReplayOptions& options) {
  harness::require_outside_any_rank("replay");
  const auto recording = harness::Recording::load(path);
  Replay replay;
  harness::attended(program, [&](const detail::Program& attended) {
    harness::Replayed replayed = harness::replay_recording(recording, attended, options);
    replay = std::move(replayed.replay);
    return std::move(replayed.outcome);
  });
  return replay;
}

}  // namespace ranksim
