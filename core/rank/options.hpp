#pragma once

#include <ranksim/options.hpp>

namespace ranksim::detail {

inline constexpr int ranks_max = 1 << 20;
inline constexpr int restarts_max = 10'000;
inline constexpr std::size_t stack_size_min = std::size_t{64} << 10U;
inline constexpr std::size_t stack_size_max = std::size_t{1} << 30U;

/// For flags. Each throws a UsageError that says what it expected.
int parse_ranks(std::string_view text);
std::uint64_t parse_seed(std::string_view text);
/// 1 or more.
std::uint64_t parse_count(std::string_view text, std::string_view noun);
/// Such as "5s", and above zero.
Duration parse_time(std::string_view text);

/// Throws a UsageError that names the first field out of range.
void validate(const Options& options);

/// `limits.events`, or its default for this many ranks.
std::uint64_t event_budget(const Options& options);

}  // namespace ranksim::detail
