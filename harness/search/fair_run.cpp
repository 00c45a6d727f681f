#include "harness/search/fair_run.hpp"

#include <algorithm>

#include "emulator/scheduler/style.hpp"

namespace ranksim::harness {
namespace {

/// A port that is taken, or not yet open, also goes away with the lag. But that is a race.
bool may_come_from_lag(const Outcome& outcome) {
  if (!outcome.has_timed_out) return false;
  const std::string& kind = outcome.report.findings.front().kind;
  return kind == "late_rank" || kind == "network";
}

}  // namespace

Options with_nobody_held_back(Options options, const Report& report) {
  options.schedule = Schedule::uniform;
  // Where a random fault falls depends on the schedule.
  if (std::ranges::count(options.faults, Fault::Kind::random, &Fault::kind) > 0)
    options.faults = report.faults;
  return options;
}

Outcome carry_out_fairly(const Options& options, const detail::Program& program,
                         emulator::Pulse* pulse, Watcher* watcher) {
  RunHooks hooks{.pulse = pulse};
  if (watcher != nullptr) hooks.watchers = {watcher};
  Outcome outcome = carry_out(options, program, hooks);
  const Report& report = outcome.report;
  if (!may_come_from_lag(outcome) || !emulator::Style::of(options, report.seed).has_priorities)
    return outcome;
  Outcome second = carry_out(with_nobody_held_back(options, report), program, {.pulse = pulse});
  // A fault that the new order of events has dodged proves nothing.
  if (!second.report.passed() || second.report.faults.size() < report.faults.size()) return outcome;
  second.was_excused = true;
  return second;
}

}  // namespace ranksim::harness
