#pragma once

#include <sys/wait.h>

#include <functional>
#include <string>

namespace ranksim::posix {

enum class Tie {
  dies_with_parent,  ///< More exactly, with the thread that started it.
  own_session,       ///< It outlives its parent, and the terminal's signals.
};

/// The one place where ranksim starts a process. The child runs `body`, and exits with 0 if that
/// returns. `what` completes "starting ...", in the error if there can be no other process.
pid_t start_process(std::string_view what, Tie tie, const std::function<void()>& body);

/// waitid, until no signal interrupts it. `si_pid` is 0 if there is no news.
siginfo_t wait_for(pid_t id, int changes);

/// "was killed by SIGSEGV".
std::string describe_death(const siginfo_t& news);

}  // namespace ranksim::posix
