#pragma once

#include <ranksim/report.hpp>

#include "harness/report/source_line.hpp"
#include "harness/report/terminal.hpp"

namespace ranksim::harness {

/// The cause, its evidence, where the culprits and then the victims were, its faults, and what to
/// try. Ranks in the same state fold into ranges, so its length does not depend on their number.
std::string format_finding(const Finding& finding, Painter paint, const Sources& sources = {});

/// "error[deadlock]".
std::string format_kind(const Finding& finding, Painter paint);

}  // namespace ranksim::harness
