#pragma once

#include <ranksim/search.hpp>

#include "harness/search/case.hpp"

namespace ranksim::harness {

struct Shrinking {
  Case smallest;
  Outcome outcome;
  std::uint64_t runs;
  bool minimal;
};

/// `outcome` is that of `failing`, and has an error. The result depends on neither the number of
/// jobs nor the clock.
Shrinking shrink_case(Case failing, Outcome outcome, const SearchOptions& search);

}  // namespace ranksim::harness
