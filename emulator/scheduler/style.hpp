#pragma once

#include <ranksim/options.hpp>

namespace ranksim::emulator {

/// How a run makes its choices. A plain seed models a healthy cluster, and a wild one picks a
/// harsher or a milder world, since some bugs show only where one kind of trouble is common and the
/// others are absent.
struct Style {
  static Style of(const Options& options, std::uint64_t seed);

  bool has_priorities = false;
  /// One read or write in this many is cut short, which finds the code that forgets to loop.
  std::uint64_t short_transfer_odds = 8;
  /// Random faults come from a few kinds that the seed picks, and not in the usual proportions.
  bool has_own_fault_mix = false;
  /// As in `Steering`.
  bool reuses_ports = false;
};

}  // namespace ranksim::emulator
