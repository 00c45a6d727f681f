#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ranksim::tests {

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

/// Runs a program without a shell, and without the RANKSIM_ variables of this process.
CommandResult run_command(std::vector<std::string> arguments,
                          std::vector<std::string> variables = {});

}  // namespace ranksim::tests
