#pragma once

#include "harness/checks/check.hpp"

namespace ranksim::harness {

/// The last output of an attempt that had a NaN or an infinity.
struct SpoiltOutput {
  int rank;
  std::string name;
  std::uint64_t order;
};

/// Errors before warnings, and the first cause first.
void sort_verdicts(std::vector<Verdict>& verdicts);

/// Sorts one attempt's verdicts, and merges those that have one cause. `strict` makes all errors.
void merge_verdicts(std::vector<Verdict>& verdicts, const std::optional<SpoiltOutput>& output,
                    bool strict);

}  // namespace ranksim::harness
