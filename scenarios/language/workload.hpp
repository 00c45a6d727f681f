#pragma once

#include <functional>
#include <ranksim/rank.hpp>

#include "scenarios/language/value.hpp"

namespace ranksim::scenarios {

/// The program of the registered workload that `workload` names, with its parameters.
std::function<void(Rank&)> read_workload(Value workload, int ranks);

}  // namespace ranksim::scenarios
