#pragma once

#include <ranksim/scenario.hpp>

#include "scenarios/language/value.hpp"

namespace ranksim::scenarios {

/// The keys of a scenario that say how to run it, rather than what to run.
Options read_options(const Fields& scenario, int ranks);

}  // namespace ranksim::scenarios
