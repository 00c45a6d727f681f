#include "posix/child_process.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "posix/descriptor.hpp"

namespace ranksim::posix {

pid_t start_process(std::string_view what, Tie tie, const std::function<void()>& body) {
  // What is still buffered would be printed by the child too.
  flush_streams();
  const pid_t parent = getpid();
  const pid_t child = checked(fork(), fmt::format("starting {}", what));
  if (child != 0) return child;
  if (tie == Tie::own_session) {
    setsid();
  } else if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) {
    _exit(1);
  }
  // No exception may take the child back into its parent's code.
  [&]() noexcept { body(); }();
  _exit(0);
}

siginfo_t wait_for(pid_t id, int changes) {
  siginfo_t news{};
  while (waitid(P_PID, static_cast<id_t>(id), &news, changes) == -1 && errno == EINTR) {
  }
  return news;
}

std::string describe_death(const siginfo_t& news) {
  if (news.si_pid == 0) return "ended";  // A program that ignores SIGCHLD is told no more.
  if (news.si_code == CLD_EXITED) return fmt::format("exited with status {}", news.si_status);
  const char* const name = sigabbrev_np(news.si_status);
  if (name == nullptr) return fmt::format("was killed by signal {}", news.si_status);
  return fmt::format("was killed by SIG{}", name);
}

}  // namespace ranksim::posix
