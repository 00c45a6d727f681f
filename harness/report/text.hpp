#pragma once

#include <ranksim/report.hpp>
#include <string>

namespace ranksim::harness {

/// The headline, the culprits, and the sites, with ranks in the same state folded into ranges.
std::string format_finding(const Finding& finding);

/// One line: the verdict, and what identifies the run.
std::string format_summary(const Report& report);

}  // namespace ranksim::harness
