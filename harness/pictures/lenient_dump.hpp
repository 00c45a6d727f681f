#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace ranksim::harness {

/// On one line. Bytes that are not UTF-8 become U+FFFD, since a picture is only looked at.
inline std::string lenient_dump(const nlohmann::ordered_json& json) {
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace ranksim::harness
