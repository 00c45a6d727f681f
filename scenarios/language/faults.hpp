#pragma once

#include <ranksim/options.hpp>

#include "scenarios/language/value.hpp"

namespace ranksim::scenarios {

/// The list under `faults`, checked against the rest of `options`.
std::vector<Fault> read_faults(Value faults, const Options& options);

}  // namespace ranksim::scenarios
