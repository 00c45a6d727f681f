#include "cli/exec/job_options.hpp"

#include "cli/common/scenario_input.hpp"
#include "core/support/reject.hpp"
#include "scenarios/shrink/tree.hpp"

namespace ranksim::cli {

Options job_options(const GivenCommand& command, const std::string& file, const RunFlags& flags,
                    std::optional<int> usual_ranks) {
  std::optional<scenarios::Document> scenario;
  if (!file.empty())
    scenario = scenarios::Document::parse(scenarios::read_scenario_file(file), file);
  std::optional<int> ranks = flags.ranks();
  const auto launched = command.launched;
  if (launched && ranks && ranks != launched->ranks()) {
    detail::reject({}, "--ranks is {}, but the launcher would start {}; leave --ranks out", *ranks,
                   launched->ranks());
  }
  if (launched) ranks = launched->ranks();
  if (!scenario && !ranks && command.cuda_program && command.cuda_program->processes != 0)
    ranks = command.cuda_program->processes;
  if (!scenario && !ranks) ranks = usual_ranks;
  if (!scenario && !ranks)
    detail::reject({},
                   "expected --ranks N, a --scenario with `ranks`, or a launcher such as torchrun");
  // Its faults may name hosts, so it must be read with the right ones.
  if (launched && scenario && scenario->root->is(scenarios::Node::Kind::map)) {
    const auto cluster = scenarios::child(scenario->root, "cluster");
    if (!cluster || cluster->is(scenarios::Node::Kind::map)) {
      scenario->root =
          scenarios::with_nested(scenario->root, "cluster.ranks_per_host",
                                 scenarios::scalar(std::to_string(launched->ranks_per_host)));
    }
  }

  Options options =
      scenario ? scenario->read_settings({.ranks = ranks}).options : Options{.ranks = *ranks};
  if (launched) {
    options.cluster.ranks_per_host = launched->ranks_per_host;
    if (launched->restarts != 0) options.restarts = launched->restarts;
  }
  apply_flags(flags, options, file);
  if (options.shapes_only && (command.cuda_program || !command.launch.has_gpus))
    detail::reject({}, "`shapes_only` needs a PyTorch program that has virtual GPUs");
  if (options.shapes_only && command.launch.tests_resuming)
    detail::reject({}, "--resuming compares weights, but `shapes_only` leaves them no values");
  bridge::require_few_enough(options.ranks, command.launch);
  return options;
}

}  // namespace ranksim::cli
