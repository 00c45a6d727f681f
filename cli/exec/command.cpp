#include "cli/common/command.hpp"

#include <climits>
#include <filesystem>

#include "bridge/processes/environment.hpp"
#include "cli/common/report_stream.hpp"
#include "cli/common/scenario_input.hpp"
#include "cli/exec/job_options.hpp"
#include "cli/exec/replay.hpp"
#include "cli/exec/runner.hpp"
#include "cli/exec/secrets.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/replay/filed_run.hpp"
#include "harness/replay/replayer.hpp"
#include "harness/report/terminal.hpp"
#include "harness/search/resume_search.hpp"
#include "harness/search/search.hpp"
#include "python/host/client.hpp"

namespace ranksim::cli {
namespace {

using namespace harness;

struct ExecCommand final : Command {
  Syntax syntax() override {
    Flags all{{"COMMAND", "", "What each rank runs, or torchrun's command, after --",
               appended_to(words), Flag::Count::after_dashes},
              path_flag("--scenario", "Its faults, cluster and other settings", scenario)};
    flags.add_to(all, OptionFlags::Use::search);
    all.push_back(switch_flag("--no-gpus", "Give the hosts no virtual GPUs", has_no_gpus));
    all.push_back({"--at-once", "N", "How many ranks may compute at once; it changes no result",
                   into(at_once, between(1, bridge::processes_max))});
    searching.add_to(all, "Search so many, and shrink the first failure");
    all.push_back(searching.no_shrink_flag());
    for (Flag& flag : std::span(all).last(3)) {
      flag.take = [this, take = flag.take, name = flag.name()](const std::string& value) {
        search_flag = name;
        take(value);
      };
    }
    all.push_back(switch_flag("--resuming", "Crash and restart it at each step, and compare",
                              tests_resuming));
    all.push_back({"--crash-point", "N", "Try only this one of those crashes",
                   into(crash_point, between(1, INT_MAX))});
    all.back().needs = "--resuming";
    all.push_back(path_flag("--record", "Write a recording, for 'replay'", outputs.record));
    add_picture_flags(all, outputs.trace, outputs.html);
    all.push_back(path_flag("--report", "Write the report as JSON", report));
    all.push_back(json_flag());
    // For the Python package alone. The first keeps its name, so that any release's package gets as
    // far as the check of the protocol's version.
    all.push_back({"--internal-fork-server", "N", "", into(fork_server, between(0, INT_MAX))});
    // Flags get their values in order, and this one must have its own before any is refused.
    all.insert(all.begin(), {"--internal-text", "FILE", "", as_typed(text)});
    return {"exec",
            "Run a PyTorch or NCCL program in the emulator, on virtual GPUs",
            all,
            {"exec --ranks 8 -- python train.py", "exec -- torchrun --nproc-per-node 4 train.py",
             "exec --ranks 4 -- ./all_reduce_perf -g 4",
             "exec --scenario faults.yaml --seeds 20 -- python train.py"},
            exit_statuses};
  }
  ExitStatus run() const override;
  bool passes_on(const UsageError& error) const override { return passes_on_to(text, error); }

  std::vector<std::string> words;
  std::string scenario;
  RunFlags flags;
  SearchFlags searching;
  /// One that was given, of those that only a search has a use for.
  std::string search_flag;
  RunFiles outputs;
  std::string report;
  bool has_no_gpus = false;
  int at_once = 0;
  bool tests_resuming = false;
  std::optional<std::int64_t> crash_point;
  /// A descriptor, through which the Python package forks the ranks.
  int fork_server = -1;
  /// A file that takes the report's text, or else the complaint about bad input.
  std::string text;
};

std::optional<SearchOptions> search_for(const ExecCommand& arguments) {
  arguments.searching.require_consistent(arguments.searching.has_seeds);
  if (!arguments.searching.is_asked_for()) {
    if (arguments.search_flag.empty()) return std::nullopt;
    detail::reject({}, "{} requires --seeds or --plans", arguments.search_flag);
  }
  SearchOptions search = arguments.searching.options;
  // The ranks' own watchdog can say which of them is stuck, and where.
  search.patience = no_timeout;
  search.record = arguments.outputs.record;
  return search;
}

/// One `ranksim exec`, once its arguments have been found good.
class Execution {
 public:
  Execution(const ExecCommand& arguments, const ReportStream& stream, Options options,
            const GivenCommand& command)
      : arguments_(&arguments),
        stream_(&stream),
        runner_(command, options),
        subject_{std::move(options), runner_.program()} {
    std::error_code ignored;
    provenance_.command = {without_secrets(arguments.words), std::filesystem::current_path(ignored),
                           command.launch.patience, command.launch.has_gpus};
  }

  ExitStatus run_once() const {
    FiledRun filed(subject_.options, subject_.program, provenance_, arguments_->outputs);
    const Report& report = filed.outcome().report;
    runner_.require_no_complaint();
    show(report, replay_line(arguments_->outputs.record, report.seed));
    filed.write_files();
    return report.as_expected() ? passed : failed;
  }

  ExitStatus search(const SearchOptions& search, const Sharding& sharding) const {
    const posix::Interruption interruption;
    Provenance in_full = provenance_;
    // Shards may differ in the words that a recording hides. They keep only a hash of them.
    in_full.command->words = arguments_->words;
    Searched searched = search_seeds(subject_, Draft::of(subject_.options, subject_.program),
                                     search, {.sharding = sharding, .provenance = in_full});
    runner_.require_no_complaint();
    if (searched.is_handed_over) return passed;
    Exploration& exploration = searched.exploration;
    const auto recording = Recording::of(exploration.options, provenance_, searched.outcome);
    const std::uint64_t seed = searched.wrong_seed.value_or(exploration.seed);
    try {
      exploration.recording =
          save_recording(recording, search, searched.wrong_seed.has_value(), provenance_.title());
    } catch (const UsageError&) {
      // A disk that has filled up meanwhile must not cost the result.
      show(exploration, replay_line({}, seed, "", &exploration.options));
      throw;
    }
    show(exploration, replay_line(exploration.recording, seed, "", &exploration.options));
    const auto& [record, trace, html] = arguments_->outputs;
    if (!(trace + html).empty() && !posix::Interruption::is_pending())
      replay_recording(recording, subject_.program, {.trace = trace, .html = html});
    return exploration.as_expected() ? passed : failed;
  }

  ExitStatus test_resuming() const {
    const posix::Interruption interruption;
    const ResumeSearch search =
        search_resumes(subject_.options, subject_.program, arguments_->crash_point);
    runner_.require_no_complaint();
    const std::string point =
        search.failed_at ? fmt::format(" --crash-point {}", *search.failed_at) : "";
    fmt::print(stderr, "ranksim: crashed the job at {} of {}\n", search.crashes,
               detail::count_of(search.points, "point"));
    show(search.report, replay_line({}, search.report.seed, " --resuming" + point));
    return search.report.passed() ? passed : failed;
  }

 private:
  std::string replay_line(const std::string& recording, std::uint64_t seed,
                          const std::string& mode = "", const Options* found = nullptr) const {
    const ExecCommand& given = *arguments_;
    if (given.words.empty()) return {};
    if (!recording.empty())
      return replay_command_for(given.program, recording) + " -- " + command_line(given.words);
    return fmt::format(
        "{} exec{}{}{}{} -- {}", shell_word(given.program),
        given.flags.with_variant_of(found != nullptr ? *found : subject_.options).words(seed), mode,
        given.scenario.empty() ? "" : " --scenario " + file_word(given.scenario),
        given.has_no_gpus ? " --no-gpus" : "", command_line(given.words));
  }

  template <class Result>
  void show(const Result& result, const std::string& replay) const {
    if (arguments_->text.empty()) {
      stream_->show(result, {.replay_command = replay});
    } else {
      write_whole_file(arguments_->text, result.to_text({.replay_command = replay}));
    }
    if (!arguments_->report.empty()) write_whole_file(arguments_->report, result.to_json() + "\n");
  }

  const ExecCommand* arguments_;
  const ReportStream* stream_;
  Runner runner_;
  Subject subject_;
  Provenance provenance_;
};

ExitStatus ExecCommand::run() const {
  const std::optional<SearchOptions> search = search_for(*this);
  const auto& [record, trace, html] = outputs;
  if (tests_resuming && (search || !(record + trace + html).empty()))
    detail::reject({},
                   "--resuming makes runs of its own, so it cannot go with --seeds, --plans, "
                   "--record, --trace or --html");
  require_distinct({scenario, record, trace, html, report});
  require_writable(record, recording_output);
  require_writable(trace, trace_output);
  require_writable(html, page_output);
  require_writable(report, report_output);

  // The Python package wants a report in every process that calls it.
  const Sharding sharding = searching.sharding(search && fork_server < 0 ? Sharding::Mode::launcher
                                                                         : Sharding::Mode::none);
  if (search && sharding.mode == Sharding::Mode::launcher) bridge::forget_the_machines_launcher();

  // First, so that with --json a launcher and the ranks print to standard error.
  const ReportStream stream(json);
  GivenCommand command({.client = &python::client(),
                        .command = words,
                        .fork_server = fork_server,
                        .has_gpus = !has_no_gpus,
                        .tests_resuming = tests_resuming},
                       flags.ranks().value_or(Cluster{}.ranks_per_host));
  const Options options = job_options(command, scenario, flags);
  command.launch.patience = detail::patience_of(options);
  if (search) validate_search(options, *search);
  // The runs of a search take all cores as it is.
  command.launch.at_once = at_once == 0 && search && search->jobs != 1 ? 1 : at_once;
  command.launch.varies_seeds = search.has_value();
  const Execution execution(*this, stream, options, command);
  if (tests_resuming) return execution.test_resuming();
  return search ? execution.search(*search, sharding) : execution.run_once();
}

}  // namespace

std::unique_ptr<Command> make_exec_command() { return std::make_unique<ExecCommand>(); }

}  // namespace ranksim::cli
