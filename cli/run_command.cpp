#include "cli/run_command.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "cli/common/report_stream.hpp"
#include "core/support/text.hpp"
#include "harness/replay/filed_run.hpp"
#include "harness/report/terminal.hpp"
#include "harness/report/text.hpp"
#include "harness/search/progress_meter.hpp"
#include "harness/state/kinds.hpp"

namespace ranksim::cli {

ExitStatus run_scenarios(const RunArguments& arguments) {
  const auto backend = parse_flag("--backend", arguments.backend, detail::parse_name<Backend>);
  const auto patience = parse_flag("--patience", arguments.patience, detail::parse_timeout);
  const auto& [record, trace, html] = arguments.outputs;
  if (arguments.files.size() > 1 && !(record + trace + html).empty())
    detail::reject({}, "--record, --trace and --html take one scenario, got {}",
                   arguments.files.size());
  if (arguments.flags.schedule && backend.value_or(Backend::emulator) != Backend::emulator)
    detail::reject({}, "--schedule needs the emulator, but the backend is {}", name_of(*backend));
  require_distinct({arguments.files.front(), record, trace, html});

  const ReportStream stream(arguments.json);
  const bool is_silent = !arguments.json && repeats_another_process(backend);
  const auto write = [&](const std::string& text) { stream.write(is_silent ? "" : text); };
  std::vector<ScenarioInput> inputs;
  inputs.reserve(arguments.files.size());
  for (const std::string& file : arguments.files) {
    Options& options = inputs.emplace_back(file, arguments.flags, backend).scenario.options;
    options.share_gpu = arguments.share_gpu;
    if (patience) options.limits.patience = patience;
  }

  int failures = 0;
  for (const ScenarioInput& input : inputs) {
    const Scenario& scenario = input.scenario;
    if (!arguments.json) write((&input == inputs.data() ? "" : "\n") + input.title());
    const bool is_real = harness::is_real(scenario.options);
    harness::ProgressMeter progress;
    harness::FiledRun filed(scenario.options, scenario.program, input.provenance, arguments.outputs,
                            false, {.pulse = &progress});
    progress.wipe();
    const Report& report = filed.outcome().report;
    const std::string replay = record.empty() || is_real
                                   ? run_command_for(arguments.command, input.provenance.file,
                                                     arguments.flags, report.seed) +
                                         harness::backend_flags(scenario.options)
                                   : replay_command_for(arguments.command, record);
    const TextOptions style{.color = harness::takes_color(STDOUT_FILENO),
                            .replay_command = replay,
                            .sources = input.provenance.sources()};
    write(arguments.json ? report.to_json() + "\n" : report.to_text(style));
    filed.write_files();
    if (is_real && !record.empty() && !arguments.json && !report.as_expected())
      write(detail::printable("replay: " + replay_command_for(arguments.command, record)) + "\n");
    if (!report.as_expected()) ++failures;
  }
  if (!arguments.json && inputs.size() > 1)
    write(
        fmt::format("\n{} of {} scenarios passed\n", std::ssize(inputs) - failures, inputs.size()));
  return failures == 0 ? passed : failed;
}

}  // namespace ranksim::cli
