#include "cli/common/scenario_input.hpp"

#include <filesystem>
#include <set>

#include "cli/common/flags.hpp"
#include "core/memory/tensor_budget.hpp"
#include "harness/report/terminal.hpp"
#include "harness/state/kinds.hpp"
#include "scenarios/language/tensor_plan.hpp"
#include "scenarios/shrink/tree.hpp"

namespace ranksim::cli {

using harness::shell_word;

Overrides::Overrides(const ScenarioFlags& flags)
    : ranks(parse_flag("--ranks", flags.ranks, detail::parse_ranks)),
      seed(parse_flag("--seed", flags.seed, detail::parse_seed)),
      timeout(parse_flag("--timeout", flags.timeout, detail::parse_timeout)),
      schedule(parse_flag("--schedule", flags.schedule, detail::parse_name<Schedule>)),
      memory(parse_flag("--memory", flags.memory, detail::parse_size)) {}

void Overrides::apply(Options& options, const std::string& file) const {
  if (seed) options.seed = seed;
  if (timeout) options.timeout = *timeout;
  if (schedule) options.schedule = *schedule;
  if (memory) options.limits.memory = memory;
  try {
    harness::validate_run(options);
    harness::require_room_for(options);
  } catch (const UsageError& error) {
    if (std::string_view(error.what()).starts_with(file)) throw;
    throw UsageError(fmt::format("{}: {}", file, error.what()));
  }
}

ScenarioInput::ScenarioInput(const std::string& file, const ScenarioFlags& flags,
                             std::optional<Backend> backend) {
  const Overrides overrides(flags);
  provenance = {file, scenarios::read_scenario_file(file)};
  document = scenarios::Document::parse(provenance.text, file);
  scenarios::TensorPlan tensor_plan;
  scenario = document.read({.ranks = overrides.ranks}, &tensor_plan);
  provenance.description = scenario.description;
  scenario.options.backend = backend;
  overrides.apply(scenario.options, file);
  if (backend != Backend::nccl) {
    detail::TensorBudget budget(scenario.options);
    const int ranks = scenario.options.ranks;
    tensor_plan.require_fits(budget, ranks, harness::is_real(scenario.options) ? ranks : 1);
  }
  // A shrunk scenario must say what the flags did.
  if (flags.timeout)
    document.root = with(document.root, "timeout", scenarios::scalar(*flags.timeout));
  if (flags.schedule)
    document.root = with(document.root, "schedule", scenarios::scalar(*flags.schedule));
  if (flags.memory) {
    const auto limits = child(document.root, "limits");
    const bool is_map = limits && limits->is(scenarios::Node::Kind::map);
    document.root = with(
        document.root, "limits",
        with(is_map ? limits : scenarios::empty_map(), "memory", scenarios::scalar(*flags.memory)));
  }
}

std::string ScenarioInput::title() const {
  const std::string& description = scenario.description;
  return detail::printable(fmt::format("{}{}{}\n", provenance.file, description.empty() ? "" : ": ",
                                       detail::first_line(description)));
}

std::string file_word(const std::string& path) {
  return shell_word(path.starts_with('-') ? "./" + path : path);
}

std::string flag_words(const ScenarioFlags& flags, std::uint64_t seed) {
  std::string words = fmt::format(" --seed {}", seed);
  for (const auto& [flag, value] : {std::pair{"--ranks", flags.ranks},
                                    {"--timeout", flags.timeout},
                                    {"--schedule", flags.schedule},
                                    {"--memory", flags.memory}}) {
    if (value) words += fmt::format(" {} {}", flag, shell_word(*value));
  }
  return words;
}

std::string run_command_for(const std::string& command, const std::string& file,
                            const ScenarioFlags& flags, std::uint64_t seed) {
  return fmt::format("{} run {}{}", shell_word(command), file_word(file), flag_words(flags, seed));
}

std::string replay_command_for(const std::string& command, const std::string& recording) {
  return fmt::format("{} replay {}", shell_word(command), file_word(recording));
}

void require_distinct(const std::vector<std::string>& paths) {
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths) {
    std::error_code error;
    if (path.empty() || std::filesystem::is_other(path, error)) continue;
    const auto place =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
    if (!error && !seen.insert(place).second)
      detail::reject({}, "{}: it is named twice, and would be written over; choose another path",
                     path);
  }
}

}  // namespace ranksim::cli
