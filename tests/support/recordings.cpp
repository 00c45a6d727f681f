#include "tests/support/recordings.hpp"

#include <fmt/core.h>

#include "core/support/hash.hpp"

namespace ranksim::tests {

std::string with_right_checksum(std::string_view text) {
  std::string body(text.substr(0, text.rfind("\n\"checksum\": ")));
  std::erase(body, '\r');
  body += '\n';
  return fmt::format("{}\"checksum\": \"{:016x}\"\n}}\n", body, detail::hash_text(body));
}

}  // namespace ranksim::tests
