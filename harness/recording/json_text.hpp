#pragma once

#include <string>
#include <string_view>

#include "harness/report/json_fwd.hpp"

namespace ranksim::harness {

/// A JSON string can hold only UTF-8, so any other bytes become {"hex": "..."}.
Json text_to_json(std::string_view text);
/// Throws a std::exception for any other value.
std::string text_from_json(const Json& json);

/// A number, or "inf", "-inf" or "nan".
Json number_to_json(double number);
double number_from_json(const Json& json);

}  // namespace ranksim::harness
