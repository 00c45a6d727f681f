#pragma once

#include <fmt/core.h>

#include <ranksim/site.hpp>
#include <string_view>

namespace ranksim::detail {

[[noreturn]] void reject_formatted(Site site, fmt::string_view format, fmt::format_args arguments);

/// Throws UsageError. The run hears of it even if the program catches it.
template <class... Arguments>
[[noreturn]] void reject(Site site, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  reject_formatted(site, format, fmt::make_format_args(arguments...));
}

/// The user's call, which a UsageError names and points to.
struct Caller {
  /// As the function above, with the call's name before the message.
  template <class... Arguments>
  [[noreturn]] void reject(fmt::format_string<Arguments...> format,
                           Arguments&&... arguments) const {
    reject_formatted(format, fmt::make_format_args(arguments...));
  }
  [[noreturn]] void reject_formatted(fmt::string_view format, fmt::format_args arguments) const;

  std::string_view name;
  Site site;
};

}  // namespace ranksim::detail
