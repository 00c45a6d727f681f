#pragma once

#include "bridge/processes/launcher.hpp"

namespace ranksim::bridge {

/// What a launcher such as torchrun would start.
struct LaunchedJob {
  int ranks() const { return hosts * ranks_per_host; }
  /// Puts a rank's command in the place of the launcher's.
  void apply(Launch& launch) const;

  std::vector<std::string> command;
  Variables variables;
  int hosts;
  int ranks_per_host;
  int restarts;
};

/// Nothing unless the launch's command is a launcher's. That runs on a host with so many GPUs,
/// reads its own flags and files, and starts nothing. Throws UsageError if it fails.
std::optional<LaunchedJob> ask_launcher(const Launch& launch, int gpus);

}  // namespace ranksim::bridge
