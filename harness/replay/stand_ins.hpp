#pragma once

#include "harness/replay/script.hpp"

namespace ranksim::harness {

/// The options under which the emulator goes through one attempt of a real run. It has a fault for
/// each of the attempt's strikes, in their order.
Options stand_in_options(const Script::Attempt& attempt, const Options& real);

}  // namespace ranksim::harness
