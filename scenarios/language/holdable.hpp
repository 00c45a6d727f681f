#pragma once

#include <set>

#include "scenarios/language/value.hpp"

// Each refuses a number that none of the dtypes can hold. A float takes any, rounded.
namespace ranksim::scenarios {

void require_holdable(Value number, const std::set<DType>& dtypes);
/// For a `value` that stands for each rank's own number.
void require_holdable_rank(Value value, std::int64_t highest, const std::set<DType>& dtypes);

}  // namespace ranksim::scenarios
