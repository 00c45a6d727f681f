#include "cli/import_command.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>
#include <ranksim/run.hpp>

#include "cli/common/report_stream.hpp"
#include "cli/common/scenario_input.hpp"
#include "dumps/importer.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/report/terminal.hpp"

namespace ranksim::cli {
namespace {

std::string json_for(const Report& report, const Scenario& scenario, const dumps::Import& import) {
  auto json = nlohmann::ordered_json::parse(report.to_json());
  json["import"] = {{"conclusion", scenario.description}, {"notes", import.notes}};
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

}  // namespace

ExitStatus import_dumps(const ImportArguments& arguments) {
  const auto ranks = parse_flag("--ranks", arguments.ranks, detail::parse_ranks);
  harness::require_writable(arguments.output, harness::imported_output);
  const dumps::Import import = dumps::import_folder(arguments.folder, ranks);
  const bool has_file = !arguments.output.empty();
  for (const std::string& file : import.dump_files) require_distinct({file, arguments.output});

  const ReportStream stream(false);
  if (has_file) {
    harness::write_whole_file(arguments.output, import.scenario);
  } else {
    stream.write(import.scenario);
  }
  for (const std::string& note : import.notes) fmt::print(stderr, "note: {}\n", note);

  const std::string name = has_file ? arguments.output : "<stdout>";
  const Scenario scenario = parse_scenario(import.scenario, name);
  const Report report = run(scenario.options, scenario.program);
  if (!report.findings.empty() || arguments.json)
    fmt::print(stderr, "conclusion: {}\n", scenario.description);
  const TextOptions style{
      .color = harness::takes_color(has_file ? STDOUT_FILENO : STDERR_FILENO),
      .replay_command = has_file ? run_command_for(arguments.command, name, {}, report.seed) : "",
      .sources = {{name, import.scenario}}};
  // That the replay has passed says nothing of a job that hung.
  const std::string diagnosis = arguments.json ? json_for(report, scenario, import)
                                : report.findings.empty()
                                    ? fmt::format("no culprit: {}\n", scenario.description)
                                    : report.to_text(style);
  if (has_file) {
    stream.write(diagnosis);
  } else {
    fmt::print(stderr, "{}", diagnosis);
  }
  return passed;
}

}  // namespace ranksim::cli
