#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ranksim::detail {

/// "; did you mean 'x'?" if `word` is near one of `known`, and otherwise a list of them.
std::string suggest(std::string_view word, std::span<const std::string_view> known);

/// Likewise, but empty unless one of them is near.
std::string suggest_if_near(std::string_view word, std::span<const std::string_view> known);

}  // namespace ranksim::detail
