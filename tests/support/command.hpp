#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ranksim::tests {

/// Empty if there is none.
std::string read_file(const std::string& path);

/// The rest of the line after the first `label`. It throws if there is none.
std::string line_after(const std::string& text, const std::string& label);

/// A folder that is removed with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string path(const std::string& name) const { return root_ / name; }
  /// Returns the file's path.
  std::string write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path root_;
};

struct CommandResult {
  int status;  ///< -1 if a signal ended it.
  std::string out;
  std::string err;
};

/// A program, run without a shell, and without the RANKSIM_ variables of this process. It is killed
/// if it is still there when this goes.
class Command {
 public:
  explicit Command(std::vector<std::string> arguments, std::vector<std::string> variables = {});
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  void signal(int number) const;
  /// Its standard output, once that has this many lines, or half a minute has passed.
  std::string await_lines(int count) const;
  CommandResult finish();

 private:
  ScratchFolder folder_;
  int id_ = 0;
};

CommandResult run_command(std::vector<std::string> arguments,
                          std::vector<std::string> variables = {});

}  // namespace ranksim::tests
