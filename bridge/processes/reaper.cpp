#include "bridge/processes/reaper.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "core/support/text.hpp"

namespace ranksim::bridge {
namespace {

using posix::checked;
using posix::Descriptor;

/// The numbers among the names in a folder of /proc.
std::vector<int> numbers_in(const char* folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (const auto number = detail::parse_whole<int>(entry->path().filename().native()))
      numbers.push_back(*number);
  }
  return numbers;
}

bool is_own_child(pid_t id) {
  return posix::status_of(id).find(fmt::format(" {} ", getpid())) == 1;
}

/// The children of each that dies become this process's own.
void kill_orphans() {
  while (waitpid(-1, nullptr, WNOHANG) >= 0) {
    std::vector<int> orphans = numbers_in("/proc");
    std::erase_if(orphans, [](pid_t id) { return !is_own_child(id); });
    if (orphans.empty()) return;
    for (const pid_t id : orphans) {
      if (kill(id, SIGKILL) != 0) return;
    }
    for (const pid_t id : orphans) posix::wait_for(id);
  }
}

[[noreturn]] void become(const std::vector<std::string>& command, const Variables& variables,
                         const std::vector<int>& given) {
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  // By way of higher numbers, since one may stand where another belongs.
  const int end = first_given_descriptor + static_cast<int>(given.size());
  std::vector<int> copies = given;
  for (int& descriptor : copies) descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, end);
  int number = first_given_descriptor;
  for (const int copy : copies) dup2(copy, number++);

  // NOLINTNEXTLINE(concurrency-mt-unsafe): a forked process has one thread
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  posix::write_all(STDERR_FILENO, fmt::format("ranksim: cannot run {}: {}\n",
                                              detail::quote(command[0]), strerrordesc_np(errno)));
  _exit(127);
}

/// Until the child has ended, the lifeline has closed, or the reaper is told to end.
void keep_watch(const posix::ChildProcess& child, int lifeline, const sigset_t& signals) {
  const Descriptor news(signalfd(-1, &signals, SFD_NONBLOCK));
  while (!child.has_ended()) {
    std::array<pollfd, 2> watched{{{lifeline, POLLIN, 0}, {news.get(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), -1);
    if (watched[0].revents != 0) return;
    signalfd_siginfo signal{};
    if (read(news.get(), &signal, sizeof signal) > 0 && signal.ssi_signo != SIGCHLD) return;
  }
}

[[noreturn]] void keep(const std::vector<std::string>& command, const Variables& variables,
                       std::vector<int> given, int lifeline, int held) noexcept {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  posix::ChildProcess child("the command", [&] { become(command, variables, given); });
  close_all_but({lifeline, held});
  keep_watch(child, lifeline, signals);
  child.kill();
  kill_orphans();
  send(lifeline, &child.ending(), sizeof(posix::Ending), MSG_NOSIGNAL);
  _exit(0);
}

}  // namespace

void close_all_but(std::vector<int> kept) {
  for (const int descriptor : numbers_in("/proc/self/fd")) {
    if (descriptor > STDERR_FILENO && std::ranges::count(kept, descriptor) == 0) close(descriptor);
  }
}

std::pair<Descriptor, Descriptor> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "making a socket");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Lifeline start_kept(const std::vector<std::string>& command, const Variables& variables,
                    const std::vector<int>& given, int held) {
  auto [ours, reapers] = make_socket_pair(SOCK_STREAM);
  const int lifeline = reapers.get();
  const pid_t reaper = posix::start_process("a process", posix::Tie::own_session, [&] {
    keep(command, variables, given, lifeline, held);
  });
  return {std::move(ours), reaper};
}

Lifeline Lifeline::to_stranger(pid_t process) {
  Lifeline lifeline(Descriptor(static_cast<int>(syscall(SYS_pidfd_open, process, 0))), 0);
  lifeline.is_to_stranger_ = true;
  return lifeline;
}

posix::Ending Lifeline::cut() {
  if (!socket_) return {};
  if (is_to_stranger_) {
    syscall(SYS_pidfd_send_signal, socket_.get(), SIGKILL, nullptr, 0);
    socket_ = {};
    return {};
  }
  // Other processes may have copies of the descriptor, so closing it would not do.
  shutdown(socket_.get(), SHUT_WR);
  posix::Ending ending;
  const ssize_t count =
      TEMP_FAILURE_RETRY(recv(socket_.get(), &ending, sizeof ending, MSG_WAITALL));
  socket_ = {};
  if (reaper_ != 0) posix::wait_for(reaper_);
  return count == sizeof ending ? ending : posix::Ending{};
}

}  // namespace ranksim::bridge
