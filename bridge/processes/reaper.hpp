#pragma once

#include <string>
#include <vector>

#include "bridge/protocol/client.hpp"
#include "posix/child_process.hpp"
#include "posix/descriptor.hpp"

// A reaper is the parent of one process, and heir to its descendants. It holds one end of a socket,
// the lifeline. When the process ends or the other end closes, it kills them all, writes how the
// process ended, and closes. So nothing outlives ranksim, even if that is killed.
namespace ranksim::bridge {

/// Where a kept process finds the descriptors that it is given: out of a shell script's way.
inline constexpr int first_given_descriptor = 198;

/// ranksim's end of a lifeline. Destroying it ends the process, and waits for that.
class Lifeline {
 public:
  /// `reaper` is 0 unless it is a child of this process.
  Lifeline(posix::Descriptor socket, pid_t reaper) : socket_(std::move(socket)), reaper_(reaper) {}
  /// For a process that another has started, and so alone learns how it ends.
  static Lifeline to_stranger(pid_t process);
  Lifeline(Lifeline&&) = default;
  Lifeline& operator=(Lifeline&&) = delete;
  ~Lifeline() { cut(); }

  /// Readable once the process has ended.
  int descriptor() const { return socket_.get(); }
  /// Ends the process if it has not ended. How is not known if its reaper has gone too.
  posix::Ending cut();

 private:
  posix::Descriptor socket_;
  pid_t reaper_;
  /// The descriptor is then of the process itself.
  bool is_to_stranger_ = false;
};

std::pair<posix::Descriptor, posix::Descriptor> make_socket_pair(int type);

/// Starts the command with this process's environment and `variables`, in a session of its own.
/// It gets the standard streams and `given`. The reaper holds `held` open.
Lifeline start_kept(const std::vector<std::string>& command, const Variables& variables,
                    const std::vector<int>& given, int held);

/// For a forked helper: closes all but the standard streams and these.
void close_all_but(std::vector<int> kept);

}  // namespace ranksim::bridge
