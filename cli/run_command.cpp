#include "cli/run_command.hpp"

#include <fmt/core.h>

#include <ranksim/scenario.hpp>

#include "cli/report_stream.hpp"
#include "core/rank/options.hpp"
#include "core/support/text.hpp"

namespace ranksim::cli {
namespace {

template <class Parse>
auto parse_flag(std::string_view flag, const std::optional<std::string>& text, Parse parse)
    -> std::optional<decltype(parse(""))> {
  if (!text) return std::nullopt;
  try {
    return parse(*text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", flag, error.what()));
  }
}

}  // namespace

ExitStatus run_scenarios(const RunArguments& arguments) {
  const auto backend = parse_flag("--backend", arguments.backend, parse_backend);
  const auto ranks = parse_flag("--ranks", arguments.ranks, detail::parse_ranks);
  const auto seed = parse_flag("--seed", arguments.seed, detail::parse_seed);

  const ReportStream out(arguments.json);
  std::vector<Scenario> scenarios;
  for (const std::string& file : arguments.files) {
    Options& options = scenarios.emplace_back(load_scenario(file, {.ranks = ranks})).options;
    options.backend = backend;
    if (seed) options.seed = seed;
  }

  int failures = 0;
  for (std::size_t index = 0; index < scenarios.size(); ++index) {
    const Scenario& scenario = scenarios[index];
    if (!arguments.json) {
      const std::string& description = scenario.description;
      const std::string_view first_line =
          std::string_view(description).substr(0, description.find('\n'));
      const std::string title = fmt::format("{}{}{}", arguments.files[index],
                                            description.empty() ? "" : ": ", first_line);
      out.write(fmt::format("{}{}\n", index == 0 ? "" : "\n", detail::printable(title)));
    }
    const Report report = run(scenario.options, scenario.program);
    out.write(arguments.json ? report.to_json() + "\n" : report.to_text());
    if (!report.as_expected()) ++failures;
  }
  if (!arguments.json && scenarios.size() > 1) {
    out.write(fmt::format("\n{} of {} scenarios passed\n", std::ssize(scenarios) - failures,
                          scenarios.size()));
  }
  return failures == 0 ? passed : failed;
}

}  // namespace ranksim::cli
