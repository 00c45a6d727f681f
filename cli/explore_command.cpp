#include <algorithm>
#include <filesystem>

#include "cli/common/command.hpp"
#include "cli/common/report_stream.hpp"
#include "cli/common/scenario_input.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/report/report.hpp"
#include "harness/sandbox/sandbox.hpp"
#include "harness/search/search.hpp"
#include "posix/interruption.hpp"
#include "scenarios/shrink/scenario_draft.hpp"

namespace ranksim::cli {
namespace {

using namespace harness;

struct ExploreCommand final : Command {
  Syntax syntax() override {
    Flags all{{"FILE", "", "A scenario file", as_typed(file), Flag::Count::one}};
    searching.add_to(all, "How many, from the file's on (default: 1000)");
    all.push_back(searching.no_shrink_flag());
    all.back().excludes = "--shrunk";
    flags.add_to(all, OptionFlags::Use::search);
    all.push_back(path_flag("--record", "Write a recording of the run that is shown",
                            searching.options.record));
    all.push_back(path_flag("--shrunk", "Write the shrunk scenario here", shrunk));
    all.back().excludes = "--plans";
    all.push_back(json_flag());
    return {"explore",
            "Run a scenario on many seeds or plans, and shrink the first failure",
            all,
            {"explore race.yaml", "explore sums.yaml --plans 20",
             "explore race.yaml --seeds 200 --record race.ranksim --shrunk small.yaml",
             "explore race.yaml --seeds 100000 --shard 2/4",
             "explore race.yaml --seeds 100000 --merge ranksim-shards"},
            exit_statuses};
  }
  ExitStatus run() const override;

  std::string file;
  RunFlags flags;
  SearchFlags searching;
  std::string shrunk;
};

std::string header_for(const Provenance& original, const Finding& finding) {
  const FindingSite* const site = main_site_of(finding);
  const bool is_own_line = site != nullptr && site->file == original.file;
  std::string name = std::filesystem::path(original.file).filename();
  std::ranges::replace_if(name, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return fmt::format("# Shrunk from {}, which has the finding {}{}.\n", name, finding.kind,
                     is_own_line ? fmt::format(" at line {}", site->line) : "");
}

/// Where the shrunk scenario goes: where it is asked for, or else beside its recording.
std::string place_for_scenario(const ExploreCommand& arguments, const SearchOptions& search,
                               const Provenance& original, const Report& report) {
  if (!arguments.shrunk.empty() || search.record_dir.empty()) return arguments.shrunk;
  return place_in(search.record_dir, original.title(), fmt::format("-{:.8}.yaml", report.digest));
}

/// Writes the shrunk scenario, and returns the recording of that file, which has lines of its own.
Recording file_shrunk(const ExploreCommand& arguments, const SearchOptions& search,
                      const Provenance& original, Searched& searched) {
  Exploration& exploration = searched.exploration;
  Provenance shrunk{.text = header_for(original, exploration.findings.front()) +
                            scenarios::ScenarioDraft::text_of(*searched.shrunk)};
  try {
    const std::string path = place_for_scenario(arguments, search, original, exploration);
    if (!path.empty()) write_whole_file(path, shrunk.text);
    exploration.scenario = path;
  } catch (const UsageError& error) {
    fmt::print(stderr, "warning: {}; the shrunk scenario is:\n{}", detail::printable(error.what()),
               detail::printable(shrunk.text));
  }
  shrunk.file =
      exploration.scenario.empty() ? original.title() + "-shrunk.yaml" : exploration.scenario;
  Scenario scenario = parse_scenario(shrunk.text, shrunk.file);
  scenario.options.expect = exploration.expectation;
  return Recording::of(scenario.options, shrunk,
                       carry_out_apart(scenario.options, scenario.program, search.patience));
}

std::string replay_command(const ExploreCommand& arguments, const Searched& searched) {
  const Exploration& exploration = searched.exploration;
  if (!exploration.recording.empty())
    return replay_command_for(arguments.program, exploration.recording);
  if (!exploration.scenario.empty())
    return run_command_for(arguments.program, exploration.scenario, {}, exploration.seed);
  return run_command_for(arguments.program, arguments.file,
                         arguments.flags.with_variant_of(exploration.options),
                         searched.wrong_seed.value_or(exploration.seed));
}

ExitStatus ExploreCommand::run() const {
  SearchOptions search = searching.options;
  searching.require_consistent(search.plans == 0);
  search.patience = flags.values().limits.patience.value_or(search.patience);
  require_distinct({file, search.record, shrunk});
  const ReportStream stream(json);
  const ScenarioInput input(file, flags);
  const Subject subject{input.scenario.options, input.scenario.program};
  validate_search(subject.options, search);
  require_writable(shrunk, shrunk_output);
  const posix::Interruption interruption;
  const Sharding sharding = searching.sharding(Sharding::Mode::launcher);
  if (!json && !sharding.hands_over()) stream.write(input.title());

  Searched searched = search_seeds(
      subject, std::make_shared<scenarios::ScenarioDraft>(input.document), search,
      {.shrinks_expected = !shrunk.empty(), .sharding = sharding, .provenance = input.provenance});
  if (searched.is_handed_over) return passed;
  Exploration& exploration = searched.exploration;
  const Recording recording =
      searched.shrunk ? file_shrunk(*this, search, input.provenance, searched)
                      : Recording::of(exploration.options, input.provenance, searched.outcome);
  if (!shrunk.empty() && !searched.shrunk && exploration.passed()) {
    fmt::print(stderr, "warning: no run had an error, so nothing was shrunk{}\n",
               exploration.warnings.empty() ? "" : "; `strict: true` makes errors of warnings");
  }
  // A disk that has filled up meanwhile must not cost the result.
  std::exception_ptr unsaved;
  try {
    exploration.recording = save_recording(recording, search, searched.wrong_seed.has_value(),
                                           input.provenance.title());
  } catch (const UsageError&) {
    unsaved = std::current_exception();
  }

  stream.show(exploration, {.replay_command = replay_command(*this, searched),
                            .sources = input.provenance.sources()});
  if (unsaved) std::rethrow_exception(unsaved);
  return exploration.as_expected() ? passed : failed;
}

}  // namespace

std::unique_ptr<Command> make_explore_command() { return std::make_unique<ExploreCommand>(); }

}  // namespace ranksim::cli
