#pragma once

#include <map>
#include <memory>
#include <ranksim/duration.hpp>
#include <string>
#include <vector>

#include "bridge/processes/reaper.hpp"
#include "bridge/processes/workspace.hpp"
#include "core/context/rank_context.hpp"

namespace ranksim::bridge {

class RankProcess;

inline constexpr int processes_max = 4096;

struct Launch {
  const Client* client = nullptr;
  /// Empty if a fork server is given.
  std::vector<std::string> command{};
  /// How long a rank may run, in real time, without a call.
  Duration patience = std::chrono::seconds(30);
  /// How many ranks may compute at once. It changes no result. With 0, RANKSIM_AT_ONCE or else the
  /// number of cores decides.
  int at_once = 0;
  /// Otherwise all runs have the seed of the options.
  bool varies_seeds = false;
  /// A socket to a process that forks every rank, such as a test runner's.
  int fork_server = -1;
  bool has_gpus = true;
  /// Otherwise a group that is named gloo follows NCCL's rules too.
  bool has_gloo = true;
  /// The ranks pause where a crash would test their checkpoints, and tell more of each step.
  bool tests_resuming = false;
  /// For a comparison: the ranks show their parameters and gradients at so many first steps.
  int sampled_steps = 0;
  /// Set if the command is what a launcher such as torchrun would start, with what that adds to the
  /// environment.
  std::optional<Variables> launchers_variables{};
};

/// Throws UsageError for a number of ranks that would take any machine down.
void require_few_enough(int ranks, const Launch& launch);

/// What one process is told of its run, beyond the job's options.
struct Posting {
  int rank = 0;
  int restarts = 0;
  Duration now{};
  /// For the files that belong to one run.
  std::string run_folder{};
  /// Empty if the process cannot start workers of its own.
  std::string meeting_place{};
};

/// Starts the processes of ranks, for any number of runs, here or in forked copies of this process.
class Launcher {
 public:
  /// Throws UsageError for a command that cannot work.
  Launcher(Launch launch, const Options& options);

  /// The rank program that makes the processes' calls, from proxy.cpp. It must not outlive this.
  detail::Program program() const;

  const Client& client() const { return *launch_.client; }
  Duration patience() const { return launch_.patience; }
  int at_once() const { return launch_.at_once; }
  const Workspace& workspace() const { return *workspace_; }
  bool may_start_workers() const { return launch_.fork_server < 0 && !launch_.launchers_variables; }
  std::unique_ptr<RankProcess> start(const detail::Job& job, const Posting& posting) const;

 private:
  struct ForkServer {
    posix::Descriptor orders;
    Lifeline lifeline;
  };

  void start_fork_servers(const Options& options);
  void start_fork_server(int number);
  int fork_server_for(int rank, std::uint64_t seed) const;
  Variables clients_variables(int rank) const;
  std::vector<std::string> command_for(int rank) const;

  Launch launch_;
  int ranks_per_host_;
  // What the ranks' clocks show as a run begins.
  Duration epoch_ = std::chrono::system_clock::now().time_since_epoch();
  Duration uptime_ = std::chrono::steady_clock::now().time_since_epoch();
  std::optional<Workspace> workspace_;
  std::map<int, ForkServer> fork_servers_;
};

}  // namespace ranksim::bridge
