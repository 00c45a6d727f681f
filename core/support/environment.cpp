#include <cstdlib>
#include <ranksim/environment.hpp>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim {

std::optional<std::string> env_string(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string env_string(const std::string& name, const std::string& fallback) {
  return env_string(name).value_or(fallback);
}

std::optional<std::int64_t> env_integer(const std::string& name) {
  const auto text = env_string(name);
  if (!text) return std::nullopt;
  if (const auto number = detail::parse_whole<std::int64_t>(*text)) return number;
  detail::reject({}, "environment variable {}: expected a decimal integer of 64 bits, got {}", name,
                 detail::quote(*text));
}

std::int64_t env_integer(const std::string& name, std::int64_t fallback) {
  return env_integer(name).value_or(fallback);
}

std::optional<bool> env_flag(const std::string& name) {
  const auto text = env_string(name);
  if (!text) return std::nullopt;
  const std::string word = detail::lowercase(*text);
  for (const std::string_view yes : {"1", "true", "t", "yes", "y", "on"}) {
    if (word == yes) return true;
  }
  for (const std::string_view no : {"0", "false", "f", "no", "n", "off"}) {
    if (word == no) return false;
  }
  detail::reject({},
                 "environment variable {}: expected 1, true, yes, on, 0, false, no or off, got {}",
                 name, detail::quote(*text));
}

bool env_flag(const std::string& name, bool fallback) { return env_flag(name).value_or(fallback); }

}  // namespace ranksim
