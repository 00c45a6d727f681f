#include "cli/exec/replay.hpp"

#include <filesystem>

#include "harness/replay/replayer.hpp"
#include "harness/report/terminal.hpp"
#include "python/bridge/command.hpp"
#include "python/bridge/launched_job.hpp"
#include "python/bridge/workspace.hpp"

namespace ranksim::cli {
namespace {

/// A recording may come from anywhere, so code that is in its words must be asked for.
void enter_recorded_folder(const harness::RankCommand& recorded, const std::string& file) {
  using detail::reject;
  if (recorded.words.empty())
    reject({}, "{}: this is a recording of ranksim.run; call that again with its seed", file);
  const std::string line = command_line(recorded.words);
  if (!python::runs_a_script(recorded.words))
    reject({}, "{}: only a Python script is run unasked; to run its command, add: -- {}", file,
           line);
  std::error_code error;
  std::filesystem::current_path(recorded.folder, error);
  if (error) {
    reject({}, "{}: cannot enter its folder, {}: {}; to run it here, add: -- {}", file,
           recorded.folder, error.message(), line);
  }
  fmt::print(stderr, "{}\n",
             detail::printable(fmt::format("running {} in {}", line, recorded.folder)));
}

}  // namespace

std::string command_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words)
    line += (line.empty() ? "" : " ") + harness::shell_word(word);
  return line;
}

std::string words_to_replay(const std::vector<std::string>& words) {
  return python::runs_a_script(words) ? "" : " -- " + command_line(words);
}

Replay replay_exec(const harness::Recording& recording, const ReplayArguments& arguments,
                   ReplayOptions options) {
  if (options.trap) {
    detail::reject({},
                   "--break: gdb cannot stop in a Python rank; put breakpoint() in the script, "
                   "and run 'ranksim exec' with the seed and --patience none");
  }
  const harness::RankCommand recorded =
      recording.provenance.command.value_or(harness::RankCommand{});
  python::require_few_enough(recording.options.ranks);
  for (std::string* const path : {&options.trace, &options.html}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path);
  }
  if (arguments.words.empty()) enter_recorded_folder(recorded, arguments.file);
  python::Launch launch{.command = arguments.words.empty() ? recorded.words : arguments.words,
                        .patience = recorded.patience,
                        .has_gpus = recorded.has_gpus,
                        .has_gloo = recorded.has_gloo};
  if (const auto launched = python::ask_launcher(launch, recording.options.cluster.ranks_per_host))
    launched->apply(launch);
  const python::Launcher launcher(launch, recording.options);
  Replay replay = harness::replay_recording(recording, launcher.program(), options).replay;
  launcher.workspace().require_no_complaint();
  return replay;
}

}  // namespace ranksim::cli
