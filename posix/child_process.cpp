#include "posix/child_process.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "core/support/process.hpp"
#include "posix/descriptor.hpp"

namespace ranksim::posix {

std::string Ending::describe() const {
  if (code == 0) return "ended";
  if (is_exit()) return fmt::format("exited with status {}", status);
  const char* const name = sigabbrev_np(status);
  if (name == nullptr) return fmt::format("was killed by signal {}", status);
  return fmt::format("was killed by SIG{}", name);
}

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

Ending wait_for(pid_t id, int changes) {
  siginfo_t news{};
  TEMP_FAILURE_RETRY(waitid(P_PID, static_cast<id_t>(id), &news, changes));
  return {news.si_code, news.si_status};
}

std::string status_of(pid_t id) {
  std::array<char, 256> room{};
  // "12 (name) S 34 ...", where the name may hold anything.
  const std::string_view line =
      detail::read_beginning(fmt::format("/proc/{}/stat", id).c_str(), room);
  const std::size_t end = line.rfind(") ");
  return end == std::string_view::npos ? "" : std::string(line.substr(end + 2));
}

void ChildProcess::kill() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  ending_ = wait_for(std::exchange(id_, 0));
}

}  // namespace ranksim::posix
