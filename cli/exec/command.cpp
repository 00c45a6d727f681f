#include "cli/exec/command.hpp"

#include <unistd.h>

#include <filesystem>

#include "cli/common/report_stream.hpp"
#include "cli/exec/replay.hpp"
#include "cli/exec/secrets.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/replay/filed_run.hpp"
#include "harness/replay/replayer.hpp"
#include "harness/report/terminal.hpp"
#include "harness/search/search.hpp"
#include "python/bridge/launched_job.hpp"
#include "python/bridge/workspace.hpp"
#include "scenarios/shrink/tree.hpp"

namespace ranksim::cli {
namespace {

using namespace harness;

/// Its faults may name hosts, so it must be read with the right ones.
scenarios::Document on_hosts_of(scenarios::Document scenario, int ranks_per_host) {
  using namespace scenarios;
  const auto cluster = child(scenario.root, "cluster");
  if (!scenario.root->is(Node::Kind::map) || (cluster && !cluster->is(Node::Kind::map)))
    return scenario;
  scenario.root = with(scenario.root, "cluster",
                       with(cluster ? cluster : empty_map(), "ranks_per_host",
                            scalar(std::to_string(ranks_per_host))));
  return scenario;
}

/// Also puts a rank's command in the place of a launcher's.
Options options_for(const ExecArguments& arguments, python::Launch& launch) {
  const Overrides overrides(arguments.flags);
  const std::string& file = arguments.scenario;
  std::optional<scenarios::Document> scenario;
  if (!file.empty())
    scenario = scenarios::Document::parse(scenarios::read_scenario_file(file), file);
  std::optional<int> ranks = overrides.ranks;
  const auto launched = python::ask_launcher(launch, ranks.value_or(Cluster{}.ranks_per_host));
  if (launched && ranks && ranks != launched->ranks()) {
    detail::reject({}, "--ranks is {}, but the launcher would start {}; leave --ranks out", *ranks,
                   launched->ranks());
  }
  if (launched) ranks = launched->ranks();
  if (!scenario && !ranks)
    detail::reject({},
                   "expected --ranks N, a --scenario with `ranks`, or a launcher such as torchrun");
  if (launched && scenario) *scenario = on_hosts_of(*scenario, launched->ranks_per_host);

  Options options =
      scenario ? scenario->read_settings({.ranks = ranks}).options : Options{.ranks = *ranks};
  if (launched) {
    launched->apply(launch);
    options.cluster.ranks_per_host = launched->ranks_per_host;
    if (launched->restarts != 0) options.restarts = launched->restarts;
  }
  overrides.apply(options, file);
  python::require_few_enough(options.ranks);
  return options;
}

Duration patience_for(const ExecArguments& arguments) {
  return parse_flag("--patience", arguments.patience, detail::parse_timeout)
      .value_or(python::Launch{}.patience);
}

std::optional<SearchOptions> search_for(const ExecArguments& arguments) {
  if (!arguments.search.seeds) return std::nullopt;
  SearchOptions search = arguments.search.read();
  // The ranks' own watchdog can say which of them is stuck, and where.
  search.patience = no_timeout;
  search.record = arguments.outputs.record;
  return search;
}

/// One `ranksim exec`, once its arguments have been found good.
class Execution {
 public:
  Execution(const ExecArguments& arguments, const ReportStream& stream, Options options,
            const python::Launch& launch)
      : arguments_(&arguments),
        stream_(&stream),
        launcher_(launch, options),
        subject_{std::move(options), launcher_.program()} {
    std::error_code ignored;
    provenance_.command = {without_secrets(arguments.words), std::filesystem::current_path(ignored),
                           launch.patience, launch.has_gpus};
  }

  ExitStatus run_once() const {
    FiledRun filed(subject_.options, subject_.program, provenance_, arguments_->outputs);
    const Report& report = filed.outcome().report;
    launcher_.workspace().require_no_complaint();
    show(report, replay_line(arguments_->outputs.record, report.seed));
    filed.write_files();
    return report.as_expected() ? passed : failed;
  }

  ExitStatus search(const SearchOptions& search) const {
    const posix::Interruption interruption;
    Searched searched =
        search_seeds(subject_, Draft::of(subject_.options, subject_.program), search);
    launcher_.workspace().require_no_complaint();
    Exploration& exploration = searched.exploration;
    const auto recording = Recording::of(exploration.options, provenance_, searched.outcome);
    const std::uint64_t seed = searched.wrong_seed.value_or(exploration.seed);
    try {
      exploration.recording =
          save_recording(recording, search, searched.wrong_seed.has_value(), provenance_.title());
    } catch (const UsageError&) {
      // A disk that has filled up meanwhile must not cost the result.
      show(exploration, replay_line({}, seed));
      throw;
    }
    show(exploration, replay_line(exploration.recording, seed));
    const auto& [record, trace, html] = arguments_->outputs;
    if (!(trace + html).empty() && !posix::Interruption::is_pending())
      replay_recording(recording, subject_.program, {.trace = trace, .html = html});
    return exploration.as_expected() ? passed : failed;
  }

 private:
  std::string replay_line(const std::string& recording, std::uint64_t seed) const {
    const ExecArguments& given = *arguments_;
    if (given.words.empty()) return {};
    if (!recording.empty())
      return replay_command_for(given.command, recording) + " -- " + command_line(given.words);
    return fmt::format("{} exec{}{}{}{} -- {}", shell_word(given.command),
                       flag_words(given.flags, seed),
                       given.scenario.empty() ? "" : " --scenario " + file_word(given.scenario),
                       given.patience ? " --patience " + shell_word(*given.patience) : "",
                       given.has_no_gpus ? " --no-gpus" : "", command_line(given.words));
  }

  template <class Result>
  void show(const Result& result, const std::string& replay) const {
    if (!arguments_->text.empty()) {
      write_whole_file(arguments_->text, result.to_text({.replay_command = replay}));
    } else if (arguments_->json) {
      stream_->write(result.to_json() + "\n");
    } else {
      stream_->write(
          result.to_text({.color = takes_color(STDOUT_FILENO), .replay_command = replay}));
    }
    if (!arguments_->report.empty()) write_whole_file(arguments_->report, result.to_json() + "\n");
  }

  const ExecArguments* arguments_;
  const ReportStream* stream_;
  python::Launcher launcher_;
  Subject subject_;
  Provenance provenance_;
};

ExitStatus check_and_execute(const ExecArguments& arguments) {
  const std::optional<SearchOptions> search = search_for(arguments);
  const auto& [record, trace, html] = arguments.outputs;
  require_distinct({arguments.scenario, record, trace, html, arguments.report});
  require_writable(record, recording_output);
  require_writable(trace, trace_output);
  require_writable(html, page_output);
  require_writable(arguments.report, report_output);

  python::Launch launch{.command = arguments.words,
                        .patience = patience_for(arguments),
                        .fork_server = arguments.fork_server,
                        .has_gpus = !arguments.has_no_gpus};
  // First, so that with --json a launcher and the ranks print to standard error.
  const ReportStream stream(arguments.json);
  const Options options = options_for(arguments, launch);
  if (!arguments.patience) launch.patience = options.limits.patience.value_or(launch.patience);
  if (search) validate_search(options, *search);
  launch.warm_ranks = search ? options.ranks : 0;
  const Execution execution(arguments, stream, options, launch);
  return search ? execution.search(*search) : execution.run_once();
}

}  // namespace

ExitStatus exec_ranks(const ExecArguments& arguments) {
  try {
    return check_and_execute(arguments);
  } catch (const UsageError& error) {
    if (arguments.text.empty()) throw;
    write_whole_file(arguments.text, error.what());
    return bad_input;
  }
}

}  // namespace ranksim::cli
