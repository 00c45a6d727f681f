#pragma once

#include <sys/wait.h>

#include <functional>
#include <string>

namespace ranksim::posix {

enum class Tie {
  dies_with_parent,  ///< More exactly, with the thread that started it.
  own_session,       ///< It outlives its parent, and the terminal's signals.
};

/// How a process has ended, as waitid tells it.
struct Ending {
  bool is_exit() const { return code == CLD_EXITED; }
  /// "was killed by SIGSEGV".
  std::string describe() const;

  /// 0 if nothing is known. A program that ignores SIGCHLD is told nothing.
  int code = 0;
  int status = 0;
};

/// The one place where ranksim starts a process. The child runs `body`, and exits with 0 if that
/// returns. `what` completes "starting ...", in the error if there can be no other process.
pid_t start_process(std::string_view what, Tie tie, const std::function<void()>& body);

/// waitid, until no signal interrupts it.
Ending wait_for(pid_t id, int changes = WEXITED);

/// The process's state, its parent and so on, as /proc has them: "S 34 ...". Empty if it has gone.
std::string status_of(pid_t id);

/// A process that dies with this object, or with the thread that made it.
class ChildProcess {
 public:
  ChildProcess(std::string_view what, const std::function<void()>& body)
      : id_(start_process(what, Tie::dies_with_parent, body)) {}
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { kill(); }

  /// 0 after `kill`.
  pid_t id() const { return id_; }
  bool has_ended() const { return wait_for(id_, WEXITED | WNOHANG | WNOWAIT).code != 0; }
  /// Returns when it has gone. One that was dying already keeps its own ending.
  void kill();
  const Ending& ending() const { return ending_; }

 private:
  pid_t id_;
  Ending ending_;
};

}  // namespace ranksim::posix
