#include "harness/recording/json_text.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/support/text.hpp"
#include "harness/recording/json_reading.hpp"

namespace ranksim::harness {

Json text_to_json(std::string_view text) {
  Json plain(text);
  const auto dumped = [&](Json::error_handler_t handler) {
    return plain.dump(-1, ' ', false, handler);
  };
  if (dumped(Json::error_handler_t::ignore) == dumped(Json::error_handler_t::replace)) return plain;
  std::string digits;
  for (const char byte : text) digits += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return {{"hex", digits}};
}

std::string text_from_json(const Json& json) {
  if (json.is_string()) return json.get<std::string>();
  if (!json.contains("hex") || !json.at("hex").is_string()) expected("a string", json);
  const auto digits = json.at("hex").get<std::string>();
  std::string text;
  for (std::size_t index = 0; index < digits.size(); index += 2) {
    const char* const first = &digits[index];
    unsigned char byte = 0;
    if (std::from_chars(first, first + 2, byte, 16).ptr != first + 2)
      throw std::invalid_argument("expected pairs of hex digits, got " + detail::quote(digits));
    text += static_cast<char>(byte);
  }
  return text;
}

Json number_to_json(double number) {
  return std::isfinite(number) ? Json(number) : Json(fmt::format("{}", number));
}

double number_from_json(const Json& json) {
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) {
    if (const auto number = detail::parse_whole<double>(json.get<std::string>())) return *number;
  }
  expected("a number", json);
}

}  // namespace ranksim::harness
