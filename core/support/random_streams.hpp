#pragma once

#include <cstdint>
#include <ranksim/random.hpp>

namespace ranksim::detail {

/// Each subsystem of each rank draws from its own stream, so that one more draw in one place
/// changes no decision in another.
enum class Subsystem : std::uint32_t {
  program,
  platform,
  schedule,
  start,
  jitter,
  transfers,
  ports,
  loss,
  faults,
  random_faults,
  style,
  priorities,
  shortcuts,
};

inline Random random_stream(std::uint64_t seed, Subsystem subsystem, int rank) {
  return Random(seed,
                (static_cast<std::uint64_t>(subsystem) << 32U) | static_cast<std::uint32_t>(rank));
}

}  // namespace ranksim::detail
