#include "tests/support/command.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

namespace ranksim::tests {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string line_after(const std::string& text, const std::string& label) {
  const std::size_t place = text.find(label);
  if (place == std::string::npos) throw std::runtime_error("expected '" + label + "' in:\n" + text);
  const std::size_t begin = place + label.size();
  return text.substr(begin, text.find('\n', begin) - begin);
}

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "ranksim-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), name);
  root_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string ScratchFolder::write(const std::string& name, const std::string& text) const {
  std::ofstream(path(name), std::ios::binary) << text;
  return path(name);
}

Command::Command(std::vector<std::string> arguments, std::vector<std::string> variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("RANKSIM_")) variables.emplace_back(*entry);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, folder_.path("out").c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, folder_.path("err").c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  const int error = posix_spawnp(&id_, arguments[0].c_str(), &actions, nullptr,
                                 pointers_to(arguments).data(), pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), arguments[0]);
}

Command::~Command() {
  if (id_ == 0) return;
  signal(SIGKILL);
  finish();
}

void Command::signal(int number) const { kill(id_, number); }

std::string Command::await_lines(int count) const {
  for (int turn = 0;; ++turn) {
    std::string out = read_file(folder_.path("out"));
    if (std::ranges::count(out, '\n') >= count || turn == 3000) return out;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

CommandResult Command::finish() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(folder_.path("out")),
          read_file(folder_.path("err"))};
}

CommandResult run_command(std::vector<std::string> arguments, std::vector<std::string> variables) {
  return Command(std::move(arguments), std::move(variables)).finish();
}

}  // namespace ranksim::tests
