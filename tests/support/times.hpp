#pragma once

#include <string>
#include <string_view>

namespace ranksim::tests {

/// `text`, that many times over.
inline std::string times(std::size_t count, std::string_view text) {
  std::string all;
  for (std::size_t index = 0; index < count; ++index) all += text;
  return all;
}

}  // namespace ranksim::tests
