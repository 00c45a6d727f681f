#pragma once

#include <ranksim/options.hpp>

#include "harness/report/json_fwd.hpp"
#include "harness/run/run_hooks.hpp"

namespace ranksim::harness {

/// Has the emulator's ranks do what those of a real run did, as a `CallRecorder` noted it, and
/// judges that by the real run's options. It owns all that it needs, and is the same each time.
///
/// Throws a std::exception that names the step and the cause, for a transcript that makes no sense.
Performance reenactment_of(const Options& real_options, const Json& transcript);

}  // namespace ranksim::harness
