#include "cli/common/command.hpp"
#include "cli/common/report_stream.hpp"
#include "cli/common/scenario_input.hpp"
#include "cli/exec/replay.hpp"
#include "harness/replay/trap.hpp"
#include "harness/search/progress_meter.hpp"
#include "posix/interruption.hpp"
#include "scenarios/replay.hpp"

namespace ranksim::cli {
namespace {

struct ReplayCommand final : Command {
  Syntax syntax() override {
    Flags all{{"FILE", "", "A recording", as_typed(file), Flag::Count::one},
              {"COMMAND", "", "For one of 'exec', its command, after --", appended_to(words),
               Flag::Count::after_dashes}};
    add_replay_flags(all, options);
    all.push_back(json_flag());
    return {"replay",
            "Run a recording again, in the emulator",
            all,
            {"replay race.ranksim", "replay race.ranksim --stop-at 40",
             "replay race.ranksim --html race.html"},
            "Exit status: as for 'run', and 1 as well if the run is not the recorded one."};
  }
  ExitStatus run() const override;

  std::string file;
  std::vector<std::string> words;
  ReplayOptions options;
};

ExitStatus ReplayCommand::run() const {
  require_distinct({file, options.trace, options.html});
  const auto recording = harness::Recording::load(file);
  const bool is_of_exec = recording.provenance.command.has_value();
  if (!is_of_exec && !words.empty()) {
    detail::reject({}, "expected one recording, got {} too; only one of 'exec' takes a command",
                   detail::quote(words.front()));
  }
  if (options.trap && !is_of_exec) harness::enter_debugger();

  const ReportStream stream(json);
  const posix::Interruption interruption;
  harness::ProgressMeter progress;
  const Replay replay = is_of_exec
                            ? replay_exec(recording, file, words, options)
                            : scenarios::replay_self_contained(recording, file, options, &progress);
  progress.wipe();
  stream.show(replay, {.sources = recording.provenance.sources()});
  // Only a change of engine excuses another digest, and nothing excuses another finding.
  const bool is_faithful =
      replay.same_finding && (replay.same_digest || !replay.same_engine || recording.transcript);
  return is_faithful && (replay.snapshot || replay.as_expected()) ? passed : failed;
}

}  // namespace

std::unique_ptr<Command> make_replay_command() { return std::make_unique<ReplayCommand>(); }

}  // namespace ranksim::cli
