#pragma once

#include <fmt/core.h>

#include <ranksim/site.hpp>

namespace ranksim::detail {

[[noreturn]] void reject_formatted(Site site, fmt::string_view format, fmt::format_args arguments);

/// Throws UsageError. The run hears of it even if the program catches it.
template <class... Arguments>
[[noreturn]] void reject(Site site, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  reject_formatted(site, format, fmt::make_format_args(arguments...));
}

}  // namespace ranksim::detail
