#pragma once

#include <ranksim/scenario.hpp>

#include "scenarios/language/value.hpp"

namespace ranksim::scenarios {

/// The keys of a scenario that say how to run it, rather than what to run.
Options read_options(const Fields& scenario, int ranks);
/// The list under `faults`, checked against the rest of `options`.
std::vector<Fault> read_faults(Value faults, const Options& options);

/// The keys that options give the map at `prefix`, which is empty or ends with a dot.
std::vector<std::string_view> option_keys(std::string_view prefix);

}  // namespace ranksim::scenarios
