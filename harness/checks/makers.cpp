#include "harness/checks/makers.hpp"

#include <algorithm>

#include "harness/state/kinds.hpp"

namespace ranksim::harness {
namespace {

bool can_corrupt(const Fault& fault) {
  return fault.kind() == Fault::Kind::corrupt || fault.kind() == Fault::Kind::random;
}

}  // namespace

bool is_added(std::string_view kind, const Options& options) {
  return std::ranges::count(options.checks.add, kind) > 0;
}

std::vector<std::unique_ptr<Check>> make_checks(const Options& options) {
  std::vector<std::unique_ptr<Check>> checks;
  for (const auto make : {make_mismatch_check, make_program_error_check, make_failed_check_check,
                          make_stall_check, make_unmatched_collective_check, make_limit_check,
                          make_different_lines_check, make_accident_check, make_shared_gpu_check}) {
    checks.push_back(make());
  }
  const auto add = [&](std::string_view kind, auto make) {
    if (std::ranges::count(options.checks.drop, kind) == 0 && can_find(kind, options))
      checks.push_back(make());
  };
  add("buffer_race", make_buffer_race_check);
  // It copies every call's inputs, which only a run that may flip a bit has to pay for.
  if (std::ranges::any_of(options.faults, can_corrupt)) add("corruption", make_corruption_check);
  add("divergence", make_divergence_check);
  add("non_finite", make_non_finite_check);
  add("overflow", make_overflow_check);
  add("precision", [&] { return make_precision_check(is_added("precision", options)); });
  add("pairing", make_pairing_check);
  add("group_order", make_group_order_check);
  add("stale_key", make_stale_key_check);
  add("sampler", make_sampler_check);
  add("straggler", make_straggler_check);
  add("no_group", make_no_group_check);
  if (!options.faults.empty()) add("unfired_fault", make_unfired_fault_check);
  checks.push_back(make_held_back_check());
  return checks;
}

}  // namespace ranksim::harness
