#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "harness/report/json_fwd.hpp"

namespace ranksim::harness {

/// On one line. Bytes that are not UTF-8 become U+FFFD, since a picture is only looked at.
inline std::string lenient_dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ranksim::harness
