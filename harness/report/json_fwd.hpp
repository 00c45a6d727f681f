#pragma once

#include <nlohmann/json_fwd.hpp>

namespace ranksim::harness {

/// Keys stay in the order in which they were written.
using Json = nlohmann::ordered_json;

}  // namespace ranksim::harness
