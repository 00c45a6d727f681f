#pragma once

#include "harness/checks/check.hpp"

namespace ranksim::harness {

// One file each.
std::unique_ptr<Check> make_mismatch_check();
std::unique_ptr<Check> make_buffer_race_check();
std::unique_ptr<Check> make_corruption_check();
std::unique_ptr<Check> make_divergence_check();
std::unique_ptr<Check> make_program_error_check();
std::unique_ptr<Check> make_failed_check_check();
std::unique_ptr<Check> make_stall_check();
std::unique_ptr<Check> make_accident_check();
std::unique_ptr<Check> make_unmatched_collective_check();
std::unique_ptr<Check> make_limit_check();
std::unique_ptr<Check> make_non_finite_check();
std::unique_ptr<Check> make_overflow_check();
std::unique_ptr<Check> make_precision_check(bool sees_every_element);
std::unique_ptr<Check> make_pairing_check();
std::unique_ptr<Check> make_group_order_check();
std::unique_ptr<Check> make_stale_key_check();
std::unique_ptr<Check> make_sampler_check();
std::unique_ptr<Check> make_straggler_check();
std::unique_ptr<Check> make_unfired_fault_check();
std::unique_ptr<Check> make_different_lines_check();
std::unique_ptr<Check> make_held_back_check();
std::unique_ptr<Check> make_shared_gpu_check();
std::unique_ptr<Check> make_no_group_check();

/// Those that these options ask for, other than `nondeterminism`, which spans two runs.
std::vector<std::unique_ptr<Check>> make_checks(const Options& options);

/// Whether `Options::checks` adds that kind.
bool is_added(std::string_view kind, const Options& options);

}  // namespace ranksim::harness
