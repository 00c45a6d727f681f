#pragma once

#include "bridge/processes/launcher.hpp"

namespace ranksim::bridge {

/// What a launcher such as torchrun would start.
struct LaunchedJob {
  int ranks() const { return hosts * ranks_per_host; }

  int hosts;
  int ranks_per_host;
  int restarts;
};

/// Nothing unless the launch's command is a launcher's. That runs on a host with so many GPUs,
/// reads its own flags and files, and starts nothing. A rank's command then takes its place in
/// `launch`. Throws UsageError if it fails.
std::optional<LaunchedJob> ask_launcher(Launch& launch, int gpus);

}  // namespace ranksim::bridge
