#pragma once

#include <ranksim/report.hpp>

#include "harness/report/source_line.hpp"
#include "harness/report/terminal.hpp"

namespace ranksim::harness {

/// The cause, its evidence, where the culprits and then the victims were, its faults, and what to
/// try. Ranks in the same state fold into ranges, so its length does not depend on their number.
std::string format_finding(const Finding& finding, Painter paint, const Sources& sources = {});

/// A user's text, with its later lines indented, so that none can pass for a line of the report.
std::string indented(std::string_view text, std::string_view indent);

}  // namespace ranksim::harness
