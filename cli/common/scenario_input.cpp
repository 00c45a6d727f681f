#include "cli/common/scenario_input.hpp"

#include <filesystem>
#include <set>

#include "cli/common/command.hpp"
#include "core/memory/tensor_budget.hpp"
#include "harness/report/terminal.hpp"
#include "scenarios/language/tensor_plan.hpp"
#include "scenarios/shrink/tree.hpp"

namespace ranksim::cli {

using harness::shell_word;

void apply_flags(const RunFlags& flags, Options& options, const std::string& file) {
  flags.apply(options);
  try {
    harness::validate_run(options);
    harness::require_room_for(options);
  } catch (const UsageError& error) {
    // One with a line has its place in its message.
    if (file.empty() || error.site().line != 0) throw;
    throw UsageError(fmt::format("{}: {}", file, error.what()));
  }
}

ScenarioInput::ScenarioInput(const std::string& file, const RunFlags& flags)
    : provenance{file, scenarios::read_scenario_file(file)},
      document(scenarios::Document::parse(provenance.text, file)) {
  scenarios::TensorPlan tensor_plan;
  scenario = document.read({.ranks = flags.ranks()}, &tensor_plan);
  provenance.description = scenario.description;
  const Tuning written = scenario.options.tuning;
  apply_flags(flags, scenario.options, file);
  if (scenario.options.shapes_only)
    throw UsageError(fmt::format("{}: `shapes_only` is for PyTorch programs under exec", file));
  if (scenario.options.backend != Backend::nccl) {
    detail::TensorBudget budget(scenario.options);
    const int ranks = scenario.options.ranks;
    tensor_plan.require_fits(budget, ranks, detail::is_real(scenario.options) ? ranks : 1);
  }
  // A shrunk scenario must say what the flags did. It has ranks and a seed of its own.
  for (const auto& [option, text] : flags.given()) {
    if (!option->picks_backend && option->key != "ranks" && option->key != "seed")
      document.root = scenarios::with_nested(document.root, option->key, scenarios::scalar(text));
  }
  // Likewise for what a log or NCCL's variables did.
  for (const detail::Option& option : detail::all_options()) {
    const auto setting = option.get(scenario.options);
    if (scenario.options.tuning == written || !option.key.starts_with("tuning.") || !setting)
      continue;
    document.root = scenarios::with_nested(document.root, option.key,
                                           scenarios::scalar(option.spell(*setting)));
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

std::string run_command_for(const std::string& command, const std::string& file,
                            const RunFlags& flags, std::uint64_t seed) {
  return fmt::format("{} run {}{}", shell_word(command), file_word(file), flags.words(seed));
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
