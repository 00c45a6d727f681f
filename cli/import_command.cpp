#include <unistd.h>

#include <nlohmann/json.hpp>
#include <ranksim/run.hpp>

#include "cli/common/command.hpp"
#include "cli/common/report_stream.hpp"
#include "cli/common/scenario_input.hpp"
#include "dumps/importer.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/report/terminal.hpp"

namespace ranksim::cli {
namespace {

struct ImportCommand final : Command {
  Syntax syntax() override {
    Flags all{{"DIR", "", "A folder with a dump for each rank", as_typed(folder), Flag::Count::one},
              path_flag("-o,--output", "Write the scenario here, not to stdout", output),
              {"--ranks", "N", "The job's size, if the dumps do not give it",
               into(ranks, detail::parse_ranks)},
              json_flag("Print the diagnosis as JSON")};
    all.back().needs = "--output";
    return {"import",
            "Make a scenario of Flight Recorder dumps, and diagnose it",
            all,
            {"import dumps/ --output hang.yaml"},
            "Exit status: 0 a scenario was made, whatever it finds; 2 bad input."};
  }
  ExitStatus run() const override;

  std::string folder;
  std::string output;  ///< Empty for standard output.
  std::optional<int> ranks;
};

std::string json_for(const Report& report, const Scenario& scenario, const dumps::Import& import) {
  auto json = nlohmann::ordered_json::parse(report.to_json());
  json["import"] = {{"conclusion", scenario.description}, {"notes", import.notes}};
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

ExitStatus ImportCommand::run() const {
  harness::require_writable(output, harness::imported_output);
  const dumps::Import import = dumps::import_folder(folder, ranks);
  const bool has_file = !output.empty();
  for (const std::string& file : import.dump_files) require_distinct({file, output});

  const ReportStream stream(false);
  if (has_file) {
    harness::write_whole_file(output, import.scenario);
  } else {
    stream.write(import.scenario);
  }
  for (const std::string& note : import.notes) fmt::print(stderr, "note: {}\n", note);

  const std::string name = has_file ? output : "<stdout>";
  const Scenario scenario = parse_scenario(import.scenario, name);
  const Report report = ranksim::run(scenario.options, scenario.program);
  if (!report.findings.empty() || json)
    fmt::print(stderr, "conclusion: {}\n", scenario.description);
  const TextOptions style{
      .color = harness::takes_color(has_file ? STDOUT_FILENO : STDERR_FILENO),
      .replay_command = has_file ? run_command_for(program, name, {}, report.seed) : "",
      .sources = {{name, import.scenario}}};
  // That the replay has passed says nothing of a job that hung.
  const std::string diagnosis = json ? json_for(report, scenario, import)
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

}  // namespace

std::unique_ptr<Command> make_import_command() { return std::make_unique<ImportCommand>(); }

}  // namespace ranksim::cli
