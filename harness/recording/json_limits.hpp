#pragma once

#include <string_view>

#include "harness/report/json_fwd.hpp"

namespace ranksim::harness {

/// Refuses what is nested too deeply or has too many parts, before any of it is built. It throws a
/// std::exception that names the limit.
Json parse_within_limits(std::string_view text);

}  // namespace ranksim::harness
