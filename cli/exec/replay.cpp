#include "cli/exec/replay.hpp"

#include "cli/exec/runner.hpp"
#include "core/support/reject.hpp"
#include "harness/replay/replayer.hpp"
#include "harness/report/terminal.hpp"
#include "python/host/client.hpp"

namespace ranksim::cli {
namespace {

/// A recording may come from anywhere, and lacks what might be a secret.
[[noreturn]] void ask_for_the_command(const harness::RankCommand& recorded,
                                      const std::string& file) {
  if (recorded.words.empty())
    detail::reject({}, "{}: this is a recording of ranksim.run; call that again with its seed",
                   file);
  detail::reject(
      {}, "{}: a recording runs no command unasked; it was made in {}, and to run it, add: -- {}",
      file, recorded.folder, command_line(recorded.words));
}

}  // namespace

std::string command_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words)
    line += (line.empty() ? "" : " ") + harness::shell_word(word);
  return line;
}

Replay replay_exec(const harness::Recording& recording, const std::string& file,
                   const std::vector<std::string>& words, const ReplayOptions& options) {
  if (options.trap) {
    detail::reject({},
                   "--break: gdb cannot stop in a Python rank; put breakpoint() in the script, "
                   "and run 'ranksim exec' with the seed and --patience none");
  }
  const harness::RankCommand recorded =
      recording.provenance.command.value_or(harness::RankCommand{});
  if (words.empty()) ask_for_the_command(recorded, file);
  const GivenCommand command({.client = &python::client(),
                              .command = words,
                              .patience = recorded.patience,
                              .varies_seeds = true,
                              .has_gpus = recorded.has_gpus,
                              .has_gloo = recorded.has_gloo},
                             recording.options.cluster.ranks_per_host);
  bridge::require_few_enough(recording.options.ranks, command.launch);
  const Runner runner(command, recording.options);
  Replay replay = harness::replay_recording(recording, runner.program(), options).replay;
  runner.require_no_complaint();
  return replay;
}

}  // namespace ranksim::cli
