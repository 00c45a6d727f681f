#include "scenarios/replay.hpp"

#include <ranksim/scenario.hpp>

#include "core/support/reject.hpp"
#include "harness/replay/replayer.hpp"
#include "harness/report/terminal.hpp"

namespace ranksim {

Replay scenarios::replay_self_contained(const harness::Recording& recording,
                                        const std::string& path, const ReplayOptions& options,
                                        emulator::Pulse* pulse) {
  const harness::Provenance& provenance = recording.provenance;
  detail::Program program;
  if (recording.transcript) return replay_recording(recording, program, options, pulse).replay;
  if (!provenance.test.empty()) {
    detail::reject(
        {}, "{}: this is a recording of the test {}; run that test's program with --replay {}",
        path, provenance.test, harness::shell_word(path));
  }
  if (provenance.command)
    detail::reject({}, "{}: this is a recording of 'ranksim exec'; 'ranksim replay' runs it", path);
  if (!provenance.is_scenario())
    detail::reject({}, "{}: this is a recording of a C++ program; pass both to ranksim::replay",
                   path);
  try {
    program = parse_scenario(provenance.text, provenance.file, {.ranks = recording.options.ranks})
                  .program;
  } catch (const ScenarioError& error) {
    throw ScenarioError(fmt::format("{}: in its scenario, {}", path, error.what()));
  }
  return replay_recording(recording, program, options, pulse).replay;
}

Replay replay_scenario(const std::string& path, const ReplayOptions& options) {
  harness::require_outside_any_rank("replay_scenario");
  return scenarios::replay_self_contained(harness::Recording::load(path), path, options);
}

}  // namespace ranksim
