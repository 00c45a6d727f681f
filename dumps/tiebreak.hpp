#pragma once

#include "dumps/survey.hpp"

namespace ranksim::dumps {

// The groups of one mesh dimension run the same code, so those beside a meeting's group show what
// should have happened there. Both answers need them to be unanimous.

/// The ranks that did otherwise, unless all did.
std::vector<int> strays_from_neighbours(const Job& job, const Meeting& meeting);

/// Whether they made a call there, and another than the meeting's first caller.
bool differs_from_neighbours(const Job& job, const Meeting& meeting);

}  // namespace ranksim::dumps
