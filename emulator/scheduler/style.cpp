#include "emulator/scheduler/style.hpp"

#include <array>

#include "core/model/event.hpp"
#include "core/support/random_streams.hpp"
#include "emulator/scheduler/steering.hpp"

namespace ranksim::emulator {

Style Style::of(const Options& options, std::uint64_t seed) {
  Style style;
  if (seed >= first_wild_seed) {
    constexpr std::array<std::uint64_t, 4> odds{2, 8, 64, UINT64_MAX};
    Random random = random_stream(seed, detail::Subsystem::style, detail::no_rank);
    style.has_priorities = random.below(8) != 0 || Steering::is_in(seed);
    style.short_transfer_odds = odds.at(random.below(odds.size()));
    style.has_own_fault_mix = true;
    style.reuses_ports = Steering::of(seed).reuses_ports;
  }
  if (options.schedule != Schedule::automatic)
    style.has_priorities = options.schedule == Schedule::priority;
  return style;
}

}  // namespace ranksim::emulator
