#include "cli/explore_command.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "cli/common/report_stream.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/report/report.hpp"
#include "harness/report/terminal.hpp"
#include "harness/sandbox/sandbox.hpp"
#include "harness/search/search.hpp"
#include "posix/interruption.hpp"
#include "scenarios/shrink/scenario_draft.hpp"

namespace ranksim::cli {
namespace {

using namespace harness;

SearchOptions search_options(const ExploreArguments& arguments) {
  SearchOptions search = arguments.search.read();
  search.record = arguments.record;
  search.patience =
      parse_flag("--patience", arguments.patience, detail::parse_timeout).value_or(search.patience);
  return search;
}

std::string header_for(const Provenance& original, const Finding& finding) {
  const FindingSite* const site = main_site_of(finding);
  const bool is_own_line = site != nullptr && site->file == original.file;
  std::string name = std::filesystem::path(original.file).filename();
  std::ranges::replace_if(name, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return fmt::format("# Shrunk from {}, which has the finding {}{}.\n", name, finding.kind,
                     is_own_line ? fmt::format(" at line {}", site->line) : "");
}

/// Where the shrunk scenario goes: where it is asked for, or else beside its recording.
std::string place_for_scenario(const ExploreArguments& arguments, const SearchOptions& search,
                               const Provenance& original, const Report& report) {
  if (!arguments.shrunk.empty() || search.record_dir.empty()) return arguments.shrunk;
  return place_in(search.record_dir, original.title(), fmt::format("-{:.8}.yaml", report.digest));
}

/// Writes the shrunk scenario, and returns the recording of that file, which has lines of its own.
Recording file_shrunk(const ExploreArguments& arguments, const SearchOptions& search,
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

std::string replay_command(const ExploreArguments& arguments, const Searched& searched) {
  const Exploration& exploration = searched.exploration;
  if (!exploration.recording.empty())
    return replay_command_for(arguments.command, exploration.recording);
  if (!exploration.scenario.empty())
    return run_command_for(arguments.command, exploration.scenario, {}, exploration.seed);
  return run_command_for(arguments.command, arguments.file, arguments.flags,
                         searched.wrong_seed.value_or(exploration.seed));
}

}  // namespace

ExitStatus explore_scenario(const ExploreArguments& arguments) {
  const SearchOptions search = search_options(arguments);
  require_distinct({arguments.file, arguments.record, arguments.shrunk});
  const ReportStream stream(arguments.json);
  const ScenarioInput input(arguments.file, arguments.flags, std::nullopt);
  const Subject subject{input.scenario.options, input.scenario.program};
  validate_search(subject.options, search);
  require_writable(arguments.shrunk, shrunk_output);
  const posix::Interruption interruption;
  if (!arguments.json) stream.write(input.title());

  Searched searched =
      search_seeds(subject, std::make_shared<scenarios::ScenarioDraft>(input.document), search,
                   {.shrinks_expected = !arguments.shrunk.empty()});
  Exploration& exploration = searched.exploration;
  const Recording recording =
      searched.shrunk ? file_shrunk(arguments, search, input.provenance, searched)
                      : Recording::of(exploration.options, input.provenance, searched.outcome);
  if (!arguments.shrunk.empty() && !searched.shrunk && exploration.passed()) {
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

  const TextOptions style{.color = takes_color(STDOUT_FILENO),
                          .replay_command = replay_command(arguments, searched),
                          .sources = input.provenance.sources()};
  stream.write(arguments.json ? exploration.to_json() + "\n" : exploration.to_text(style));
  if (unsaved) std::rethrow_exception(unsaved);
  return exploration.as_expected() ? passed : failed;
}

}  // namespace ranksim::cli
