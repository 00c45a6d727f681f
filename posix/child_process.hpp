#pragma once

#include <sys/wait.h>

#include <string>

namespace ranksim::posix {

/// waitid, until no signal interrupts it. `si_pid` is 0 if there is no news.
siginfo_t wait_for(pid_t id, int changes);

/// "was killed by SIGSEGV".
std::string describe_death(const siginfo_t& news);

}  // namespace ranksim::posix
