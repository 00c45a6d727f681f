#include "cli/replay_command.hpp"

#include <unistd.h>

#include "cli/common/report_stream.hpp"
#include "cli/common/scenario_input.hpp"
#include "cli/exec/replay.hpp"
#include "harness/replay/trap.hpp"
#include "harness/report/terminal.hpp"
#include "harness/search/progress_meter.hpp"
#include "posix/interruption.hpp"
#include "scenarios/replay.hpp"

namespace ranksim::cli {

ExitStatus replay_file(const ReplayArguments& arguments) {
  const ReplayOptions options{
      .stop_at = parse_flag(
          "--stop-at", arguments.stop_at,
          [](std::string_view text) { return detail::parse_count(text, "number of an event"); }),
      .trap = arguments.traps,
      .trace = arguments.trace,
      .html = arguments.html};
  require_distinct({arguments.file, arguments.trace, arguments.html});
  const auto recording = harness::Recording::load(arguments.file);
  const bool is_of_exec = recording.provenance.command.has_value();
  if (!is_of_exec && !arguments.words.empty()) {
    detail::reject({}, "expected one recording, got {} too; only one of 'exec' takes a command",
                   detail::quote(arguments.words.front()));
  }
  if (arguments.traps && !is_of_exec) harness::enter_debugger();

  const ReportStream stream(arguments.json);
  const posix::Interruption interruption;
  harness::ProgressMeter progress;
  const Replay replay =
      is_of_exec ? replay_exec(recording, arguments, options)
                 : scenarios::replay_self_contained(recording, arguments.file, options, &progress);
  progress.wipe();
  const TextOptions style{.color = harness::takes_color(STDOUT_FILENO),
                          .sources = recording.provenance.sources()};
  stream.write(arguments.json ? replay.to_json() + "\n" : replay.to_text(style));
  // Only a change of engine excuses another digest, and nothing excuses another finding.
  const bool is_faithful =
      replay.same_finding && (replay.same_digest || !replay.same_engine || recording.transcript);
  return is_faithful && (replay.snapshot || replay.as_expected()) ? passed : failed;
}

}  // namespace ranksim::cli
