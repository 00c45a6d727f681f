#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/remark.hpp"

namespace ranksim::bridge {

using Command = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

struct ClientFile {
  std::string_view path;
  std::string_view text;
};

struct StackFrame {
  std::string_view file;
  int line;
};

struct Stack {
  /// As the user should see it.
  std::string_view text;
  /// The innermost comes first.
  std::vector<StackFrame> frames;
};

/// A client is the code in a rank's process that turns the program's calls into requests. This is
/// all that the bridge knows of one.
class Client {
 public:
  /// For errors.
  struct Words {
    /// The call with which a process joins the job.
    std::string_view joining_call;
    std::string_view never_attached;
    /// Completes "the process ...".
    std::string_view ended_unseen;
  };

  virtual ~Client() = default;

  virtual detail::Language language() const = 0;
  virtual Words words() const = 0;
  /// The bridge writes these to a folder, and `variables` makes a process load them from there.
  virtual std::span<const ClientFile> files() const = 0;
  virtual Variables variables(int rank, const std::string& folder) const = 0;

  /// Throws UsageError for one that is not there, or would keep the client out.
  virtual void require_usable(const Command& command) const = 0;
  /// Whether it would start the ranks itself, and can be asked to describe them instead.
  virtual bool is_launcher(const Command& command) const = 0;
  /// Whether a process of it can load its libraries once, and fork many ranks.
  virtual bool can_fork_ranks(const Command& command) const = 0;
  /// Which of those processes forks the rank. They count from 0, and each starts with the
  /// `variables` of the rank that has its number. Runs differ in `variant`, which counts from 0
  /// too.
  virtual int fork_server_of(int rank, int variant) const = 0;

  /// `dump` is what the client has written on a crash, or on SIGURG.
  virtual Stack read_stack(std::string_view dump) const = 0;
};

}  // namespace ranksim::bridge
