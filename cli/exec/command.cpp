#include "cli/exec/command.hpp"

#include <unistd.h>

#include <filesystem>

#include "cli/exec/replay.hpp"
#include "cli/report_stream.hpp"
#include "harness/recording/filed_run.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/replay/replayer.hpp"
#include "harness/report/terminal.hpp"
#include "harness/search/search.hpp"
#include "python/bridge/launcher.hpp"

namespace ranksim::cli {
namespace {

using namespace harness;

Options options_for(const ExecArguments& arguments) {
  const Overrides overrides(arguments.flags);
  const std::string& file = arguments.scenario;
  if (file.empty() && !overrides.ranks)
    detail::reject({}, "expected --ranks N, or a --scenario with `ranks`");
  Options options{.ranks = overrides.ranks.value_or(0)};
  if (!file.empty()) {
    options = scenarios::Document::parse(scenarios::read_scenario_file(file), file)
                  .read_settings({.ranks = overrides.ranks})
                  .options;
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
  Execution(const ExecArguments& arguments, Options options, const python::Launch& launch)
      : arguments_(&arguments),
        stream_(arguments.json),
        launcher_(launch),
        subject_{std::move(options), launcher_.program()} {
    std::error_code ignored;
    provenance_.command = {launch.command, std::filesystem::current_path(ignored), launch.patience};
  }

  ExitStatus run_once() const {
    FiledRun filed(subject_.options, subject_.program, provenance_, arguments_->outputs);
    const Report& report = filed.outcome().report;
    show(report, replay_line(arguments_->outputs.record, report.seed));
    filed.write_files();
    return report.as_expected() ? passed : failed;
  }

  ExitStatus search(const SearchOptions& search) const {
    const real::Interruption interruption;
    Searched searched =
        search_seeds(subject_, Draft::of(subject_.options, subject_.program), search);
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
    if (!(trace + html).empty() && !real::Interruption::is_pending())
      replay_recording(recording, subject_.program, {.trace = trace, .html = html});
    return exploration.as_expected() ? passed : failed;
  }

 private:
  std::string replay_line(const std::string& recording, std::uint64_t seed) const {
    const ExecArguments& given = *arguments_;
    if (given.words.empty()) return {};
    if (!recording.empty())
      return replay_command_for(given.command, recording) + words_to_replay(given.words);
    return fmt::format("{} exec{}{}{} -- {}", shell_word(given.command),
                       flag_words(given.flags, seed),
                       given.scenario.empty() ? "" : " --scenario " + file_word(given.scenario),
                       given.patience ? " --patience " + shell_word(*given.patience) : "",
                       command_line(given.words));
  }

  template <class Result>
  void show(const Result& result, const std::string& replay) const {
    if (!arguments_->text.empty()) {
      write_whole_file(arguments_->text, result.to_text({.replay_command = replay}));
    } else if (arguments_->json) {
      stream_.write(result.to_json() + "\n");
    } else {
      stream_.write(
          result.to_text({.color = takes_color(STDOUT_FILENO), .replay_command = replay}));
    }
    if (!arguments_->report.empty()) write_whole_file(arguments_->report, result.to_json() + "\n");
  }

  const ExecArguments* arguments_;
  /// Before the launcher, so that with --json the ranks print to standard error.
  ReportStream stream_;
  python::Launcher launcher_;
  Subject subject_;
  Provenance provenance_;
};

ExitStatus check_and_execute(const ExecArguments& arguments) {
  const Options options = options_for(arguments);
  const std::optional<SearchOptions> search = search_for(arguments);
  if (search) validate_search(options, *search);
  const auto& [record, trace, html] = arguments.outputs;
  require_distinct({arguments.scenario, record, trace, html, arguments.report});
  for (const std::string& path : {record, trace, html, arguments.report}) {
    require_writable(path);
    for (const std::string& word : arguments.words) {
      if (word.ends_with(".py")) require_distinct({word, path});
    }
  }

  const Execution execution(arguments, options,
                            {.command = arguments.words,
                             .patience = patience_for(arguments),
                             .warm_ranks = search ? options.ranks : 0,
                             .nursery = arguments.nursery});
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
