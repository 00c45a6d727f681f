#include "cli/common/command.hpp"

#include <algorithm>
#include <climits>

#include "cli/common/report_stream.hpp"
#include "cli/common/scenario_input.hpp"
#include "cli/exec/job_options.hpp"
#include "cli/exec/replay.hpp"
#include "cli/exec/secrets.hpp"
#include "core/model/quantity.hpp"
#include "core/numerics/convert.hpp"
#include "harness/comparison/comparison.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/search/search.hpp"
#include "python/host/client.hpp"

namespace ranksim::cli {
namespace {

using detail::reject;

double parse_margin(std::string_view text) {
  const auto number = detail::parse_number(text);
  if (!number) throw detail::BadValue(text, "a number");
  return detail::to_double(*number);
}

struct CompareCommand final : Command {
  Syntax syntax() override {
    const auto each_side = [](std::vector<int>& values, auto parse) {
      return [&values, parse](const std::string& word) { values.push_back(parse(word)); };
    };
    Flags all{
        {"--internal-text", "FILE", "", as_typed(text)},
        {"COMMAND", "", "What each rank runs, after --; and if B runs another, --versus and that",
         appended_to(words), Flag::Count::after_dashes},
        {"--ranks", "A,B", "The ranks of each (default: a launcher's or a scenario's, or else 1)",
         each_side(ranks, detail::parse_ranks), Flag::Count::list},
        path_flag("--scenario", "The settings, and without a command the program too",
                  scenarios[0]),
        path_flag("--versus-scenario", "Another scenario for B", scenarios[1]),
        flag_with_default("--steps", "N", "The optimizer's first steps to compare", "10", steps,
                          between(1, 1'000'000)),
        flag_with_default("--trials", "N", "The most perturbed runs of each", "4", options.trials,
                          between(1, 64)),
        flag_with_default("--margin", "X", "How many times their effect counts as rounding", "4",
                          options.margin, parse_margin)};
    Flags of_options;
    flags.add_to(of_options, OptionFlags::Use::search);
    std::ranges::copy_if(of_options, std::back_inserter(all),
                         [](const Flag& flag) { return flag.name() != "--ranks"; });
    all.insert(
        all.end(),
        {switch_flag("--no-gpus", "Give the hosts no virtual GPUs", has_no_gpus),
         {"-j,--jobs", "J", "Runs at once (default: one for each core)",
          into(options.jobs, between(1, harness::search_jobs_max))},
         path_flag("--html", "Write a page with each tensor's distance at each step", options.html),
         path_flag("--report", "Write the result as JSON", report),
         json_flag(),
         {"--internal-fork-server", "N,N", "", each_side(fork_servers, between(0, INT_MAX)),
          Flag::Count::list}});
    return {
        "compare",
        "Say whether two set-ups of a program differ by more than rounding",
        all,
        {"compare --ranks 1,8 -- python train.py",
         "compare --ranks 4 -- python train.py --versus python train.py --tp 2",
         "compare --ranks 2,16 --scenario ddp.yaml --html gaps.html"},
        "Exit status: 0 within rounding; 1 departs, or undecided; 2 bad input, or past a limit;\n"
        "3 the backend cannot run here."};
  }
  ExitStatus run() const override;
  bool passes_on(const UsageError& error) const override { return passes_on_to(text, error); }

  std::vector<std::string> words;
  std::vector<int> ranks;
  std::array<std::string, 2> scenarios;
  int steps = 0;
  CompareOptions options;
  RunFlags flags;
  bool has_no_gpus = false;
  std::string report;
  /// For the Python package, as in `exec`.
  std::vector<int> fork_servers;
  std::string text;
};

std::vector<std::string> words_of(const CompareCommand& given, std::size_t side) {
  const auto versus = std::ranges::find(given.words, "--versus");
  if (versus == given.words.end()) return given.words;
  if (versus == given.words.begin() || versus + 1 == given.words.end() ||
      std::ranges::count(given.words, "--versus") > 1)
    reject({}, "expected one command before --versus, and one after it");
  return side == 0 ? std::vector(given.words.begin(), versus)
                   : std::vector(versus + 1, given.words.end());
}

/// One side of a comparison, and the processes that it needs.
struct Contender {
  Contender(const CompareCommand& given, std::size_t side) {
    RunFlags flags = given.flags;
    if (!given.ranks.empty())
      flags.replace("ranks", std::to_string(side == 0 ? given.ranks.front() : given.ranks.back()));
    const std::string& file = given.scenarios.at(given.scenarios[1].empty() ? 0 : side);
    const std::vector<std::string> words = words_of(given, side);
    std::string what = file;
    if (words.empty() && given.fork_servers.empty()) {
      if (file.empty()) reject({}, "expected -- and a command, or a --scenario with steps");
      const ScenarioInput input(file, flags);
      arrangement = {input.scenario.options, input.scenario.program};
    } else {
      launch(given, flags, file, words,
             given.fork_servers.empty() ? -1 : given.fork_servers.at(side));
      what = command_line(without_secrets(words));
    }
    arrangement.name = fmt::format("{}{}{}", what, what.empty() ? "" : " on ",
                                   detail::count_of(arrangement.options.ranks, "rank"));
  }

  void launch(const CompareCommand& given, const RunFlags& flags, const std::string& file,
              const std::vector<std::string>& words, int fork_server) {
    GivenCommand command({.client = &python::client(),
                          .command = words,
                          .fork_server = fork_server,
                          .has_gpus = !given.has_no_gpus,
                          .sampled_steps = given.steps},
                         flags.ranks().value_or(Cluster{}.ranks_per_host));
    if (command.cuda_program) {
      reject({},
             "compare follows a PyTorch program's tensors by their names, but {} is none; try exec "
             "--plans",
             command.cuda_program->binary.path.native());
    }
    arrangement.options = job_options(command, file, flags, 1);
    harness::validate_comparison(arrangement.options, given.options);
    command.launch.patience = detail::patience_of(arrangement.options);
    arrangement.program = runner.emplace(command, arrangement.options).program();
  }

  std::optional<Runner> runner;
  Arrangement arrangement;
};

ExitStatus CompareCommand::run() const {
  if (ranks.size() > 2) reject({}, "--ranks: expected one number or two, got {}", ranks.size());
  if (scenarios[0].empty() && !scenarios[1].empty())
    reject({}, "--versus-scenario requires --scenario");
  const bool differ = std::ranges::count(words, "--versus") > 0 || !scenarios[1].empty() ||
                      !fork_servers.empty() || (ranks.size() == 2 && ranks[0] != ranks[1]);
  if (!differ) reject({}, "expected two set-ups: give --ranks A,B, --versus or --versus-scenario");
  for (const std::string& scenario : scenarios) require_distinct({scenario, options.html, report});
  harness::require_writable(report, harness::report_output);

  const ReportStream stream(json);
  const Contender first(*this, 0);
  const Contender second(*this, 1);
  CompareOptions patient = options;
  // The ranks' own watchdog can say which of them is stuck, and where.
  patient.patience = first.runner ? no_timeout : detail::patience_of(first.arrangement.options);
  const Comparison comparison =
      harness::compare_runs({first.arrangement, second.arrangement}, patient);
  for (const Contender* const each : {&first, &second}) {
    if (each->runner) each->runner->require_no_complaint();
  }
  if (text.empty()) {
    stream.show(comparison, {});
  } else {
    harness::write_whole_file(text, comparison.to_text());
  }
  if (!report.empty()) harness::write_whole_file(report, comparison.to_json() + "\n");
  if (!options.html.empty())
    harness::write_whole_file(options.html, harness::comparison_page(comparison));
  return comparison.passed() ? passed : failed;
}

}  // namespace

std::unique_ptr<Command> make_compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace ranksim::cli
