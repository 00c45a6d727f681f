#pragma once

#include "harness/run/outcome.hpp"

namespace ranksim::harness {

/// `carry_out`, for a search. A rank that the schedule holds back can miss a timeout that leaves
/// little slack, which is no bug of the program's. So where a call has timed out on a live peer,
/// the run is made again with nobody held back, and if that passes it is the outcome. `watcher`
/// follows only the first.
Outcome carry_out_fairly(const Options& options, const detail::Program& program,
                         emulator::Pulse* pulse, Watcher* watcher = nullptr);

/// The options of that second run, given the faults that fired in the first.
Options with_nobody_held_back(Options options, const Report& report);

}  // namespace ranksim::harness
