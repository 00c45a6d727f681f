#include "tests/support/job.hpp"

#include <list>
#include <ranksim/errors.hpp>

#include "real/sockets/platform.hpp"

namespace ranksim::tests {

std::optional<std::string> free_port(const std::string& host) try {
  real::PosixPlatform platform({}, {host}, Random(0, 0));
  return std::to_string(platform.listen(0, 1)->address().port);
} catch (const NetworkError&) {
  return std::nullopt;
}

std::vector<CommandResult> run_job(
    int size, const Words& command,
    const std::function<Words(const std::string& rank)>& variables_of) {
  std::list<Command> processes;
  for (int rank = size - 1; rank >= 0; --rank)
    processes.emplace_front(command, variables_of(std::to_string(rank)));
  std::vector<CommandResult> results;
  for (Command& process : processes) results.push_back(process.finish());
  return results;
}

std::vector<CommandResult> run_like_torchrun(int size, const Words& command,
                                             const std::string& host, const Words& more_variables) {
  const std::string port = free_port(host).value();
  return run_job(size, command, [&](const std::string& rank) {
    Words variables{"RANK=" + rank, "LOCAL_RANK=1" + rank, "WORLD_SIZE=" + std::to_string(size),
                    "MASTER_ADDR=" + host, "MASTER_PORT=" + port};
    variables.insert(variables.end(), more_variables.begin(), more_variables.end());
    return variables;
  });
}

}  // namespace ranksim::tests
