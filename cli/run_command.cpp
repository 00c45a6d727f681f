#include "cli/run_command.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <ranksim/scenario.hpp>

#include "cli/report_stream.hpp"
#include "core/rank/options.hpp"
#include "core/support/text.hpp"
#include "harness/outcome.hpp"
#include "harness/report/terminal.hpp"
#include "harness/report/text.hpp"
#include "scenarios/language/quantity.hpp"

namespace ranksim::cli {
namespace {

std::string replay_command(const RunArguments& arguments, const std::string& file,
                           const Report& report) {
  using harness::shell_word;
  return fmt::format("{} run {} --seed {}{}{}", shell_word(arguments.command),
                     shell_word(file.starts_with('-') ? "./" + file : file), report.seed,
                     arguments.ranks ? fmt::format(" --ranks {}", report.ranks) : "",
                     arguments.timeout ? " --timeout " + shell_word(*arguments.timeout) : "");
}

Duration parse_timeout(std::string_view text) {
  const double nanoseconds =
      scenarios::parse_quantity(text, scenarios::Dimension::time).value_or(0);
  if (nanoseconds < 1)
    detail::reject({}, "expected a time such as 5s, got {}", detail::quote(text));
  return detail::from_nanoseconds(nanoseconds);
}

void validate_file(const std::string& file, const Options& options) {
  try {
    harness::validate_run(options);
  } catch (const UsageError& error) {
    if (std::string_view(error.what()).starts_with(file)) throw;
    throw UsageError(fmt::format("{}: {}", file, error.what()));
  }
}

}  // namespace

ExitStatus run_scenarios(const RunArguments& arguments) {
  const auto backend = parse_flag("--backend", arguments.backend, parse_backend);
  const auto ranks = parse_flag("--ranks", arguments.ranks, detail::parse_ranks);
  const auto seed = parse_flag("--seed", arguments.seed, detail::parse_seed);

  const auto timeout = parse_flag("--timeout", arguments.timeout, parse_timeout);
  const ReportStream stream(arguments.json);
  const bool is_silent = !arguments.json && repeats_another_process(backend);
  const auto write = [&](const std::string& text) { stream.write(is_silent ? "" : text); };
  std::vector<Scenario> scenarios;
  for (const std::string& file : arguments.files) {
    Options& options = scenarios.emplace_back(load_scenario(file, {.ranks = ranks})).options;
    options.backend = backend;
    options.share_gpu = arguments.share_gpu;
    if (seed) options.seed = seed;
    if (timeout) options.timeout = *timeout;
    validate_file(file, options);
  }

  int failures = 0;
  for (std::size_t index = 0; index < scenarios.size(); ++index) {
    const Scenario& scenario = scenarios[index];
    if (!arguments.json) {
      const std::string& description = scenario.description;
      const std::string title =
          fmt::format("{}{}{}", arguments.files[index], description.empty() ? "" : ": ",
                      detail::first_line(description));
      write(fmt::format("{}{}\n", index == 0 ? "" : "\n", detail::printable(title)));
    }
    const Report report = run(scenario.options, scenario.program);
    const TextOptions style{.colour = harness::takes_colour(STDOUT_FILENO),
                            .replay = replay_command(arguments, arguments.files[index], report) +
                                      harness::backend_flags(scenario.options)};
    write(arguments.json ? report.to_json() + "\n" : report.to_text(style));
    if (!report.as_expected()) ++failures;
  }
  if (!arguments.json && scenarios.size() > 1) {
    write(fmt::format("\n{} of {} scenarios passed\n", std::ssize(scenarios) - failures,
                      scenarios.size()));
  }
  return failures == 0 ? passed : failed;
}

}  // namespace ranksim::cli
