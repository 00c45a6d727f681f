#pragma once

#include <chrono>

namespace ranksim {

using Duration = std::chrono::nanoseconds;

/// As a timeout: wait for as long as it takes.
inline constexpr Duration no_timeout = Duration::max();

}  // namespace ranksim
