#pragma once

#include <ranksim/report.hpp>

namespace ranksim::harness {

/// The first line of a culprit's, or else of anyone's. Null if the finding has no line.
const FindingSite* main_site_of(const Finding& finding);

}  // namespace ranksim::harness
