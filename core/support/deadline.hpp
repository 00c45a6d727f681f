#pragma once

#include <ranksim/duration.hpp>

namespace ranksim::detail {

/// A moment that does not come.
inline constexpr Duration never = Duration::max();

/// `delay` after `time`, saturating at `never`.
constexpr Duration after(Duration time, Duration delay) {
  return delay >= never - time ? never : time + delay;
}

/// Rounds down to whole nanoseconds, saturating at `never`.
constexpr Duration from_nanoseconds(double nanoseconds) {
  return nanoseconds >= 0x1p63 ? never : Duration(static_cast<Duration::rep>(nanoseconds));
}

}  // namespace ranksim::detail
