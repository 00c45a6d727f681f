#pragma once

#include <ranksim/options.hpp>

namespace ranksim::detail {

inline constexpr int random_faults_max = 10'000;

/// Throws a UsageError that says what the fault would need to fit a run with these options.
void validate(const Fault& fault, const Options& options);
/// Only for the ranks and the host that it names.
void validate_ranks(const Fault& fault, const Options& options);

/// The ranks that a fault names, or those of its host; ascending. None for the store's.
std::vector<int> ranks_hit_by(const Fault& fault, const Options& options);

constexpr bool is_between_two(Fault::Kind kind) {
  return kind == Fault::Kind::reset || kind == Fault::Kind::link || kind == Fault::Kind::corrupt;
}

}  // namespace ranksim::detail
