#pragma once

#include "harness/search/search.hpp"

namespace ranksim::harness {

/// `search_seeds`, for a search over seeds whose options are known to be good.
Searched explore_seeds(const Subject& subject, const Draft::Pointer& draft,
                       const SearchOptions& search, const SearchRules& rules);

}  // namespace ranksim::harness
