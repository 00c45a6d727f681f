#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace ranksim::harness {

using Json = nlohmann::ordered_json;

/// A JSON string can hold only UTF-8, so any other bytes become {"hex": "..."}.
Json text_to_json(std::string_view text);
/// Throws a std::exception for any other value.
std::string text_from_json(const Json& json);

/// A number, or "inf", "-inf" or "nan".
Json number_to_json(double number);
double number_from_json(const Json& json);

}  // namespace ranksim::harness
