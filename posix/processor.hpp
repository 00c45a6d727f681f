#pragma once

#include <sys/types.h>

#include <ranksim/duration.hpp>

namespace ranksim::posix {

/// Those that this process may run on, which under a launcher or in a container may be few of the
/// machine's.
int count_cores();

/// What all threads of the process have used so far, or 0 if it has gone.
Duration processor_time_of(pid_t id);

}  // namespace ranksim::posix
