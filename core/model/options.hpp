#pragma once

#include <ranksim/options.hpp>

namespace ranksim::detail {

inline constexpr int ranks_max = 1 << 20;
inline constexpr int restarts_max = 10'000;
inline constexpr std::size_t stack_size_min = std::size_t{64} << 10U;
inline constexpr std::size_t stack_size_max = std::size_t{1} << 30U;
/// Of any number of bytes that a user gives.
inline constexpr std::int64_t size_max = std::int64_t{1} << 62U;

/// Throws a UsageError that names the first field out of range.
void validate(const Options& options);

/// `limits.patience`, or its default for this backend.
Duration patience_of(const Options& options);

/// `limits.events`, or its default for this many ranks.
std::uint64_t event_budget(const Options& options);

}  // namespace ranksim::detail
