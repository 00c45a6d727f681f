#include "posix/child_process.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>

namespace ranksim::posix {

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
