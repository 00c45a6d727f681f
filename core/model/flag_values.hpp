#pragma once

#include <cstdint>
#include <span>

#include "core/model/option_names.hpp"

// The values of flags and of their environment variables, spelled as in a scenario. Each parser
// throws a UsageError that says what it expected.
namespace ranksim::detail {

int parse_ranks(std::string_view text);
std::uint64_t parse_seed(std::string_view text);
/// 1 or more.
std::uint64_t parse_count(std::string_view text, std::string_view noun);
int parse_between(std::string_view text, int low, int high);
/// Such as "5s", and above zero; or "none".
Duration parse_timeout(std::string_view text);
/// Such as "8GiB", and above zero.
std::int64_t parse_size(std::string_view text);

/// Its index among `names`, in any letter case.
std::size_t parse_choice(std::string_view text, std::span<const std::string_view> names);

template <class Enum>
Enum parse_name(std::string_view text) {
  return static_cast<Enum>(parse_choice(text, names_of_all<Enum>));
}

}  // namespace ranksim::detail
