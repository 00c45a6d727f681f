#pragma once

#include "harness/checks/check.hpp"

namespace ranksim::harness {

/// Errors before warnings, and the first cause first.
void sort_verdicts(std::vector<Verdict>& verdicts);

/// Sorts one attempt's verdicts, and merges those that have one cause. `strict` makes all errors.
void merge_verdicts(std::vector<Verdict>& verdicts, bool strict);

}  // namespace ranksim::harness
