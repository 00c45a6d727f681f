#pragma once

#include "dumps/standoff.hpp"

namespace ranksim::dumps {

/// The YAML of a scenario: a few calls that went through, and then the one at which each rank
/// waits. The notes head it as comments.
std::string write_scenario(const Job& job, const Survey& survey, const WaitGraph& graph,
                           const Standoff& standoff, std::span<const std::string> notes);

}  // namespace ranksim::dumps
