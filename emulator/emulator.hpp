#pragma once

#include "core/rank/rank_context.hpp"

namespace ranksim::emulator {

/// Runs the program on every rank, on this thread, until all have ended, nothing can move, or a
/// limit is reached. All that happens goes to `events`. `options` must be valid.
void run(const Options& options, std::uint64_t seed, const detail::Program& program,
         detail::EventSink& events);

}  // namespace ranksim::emulator
