#pragma once

#include <ranksim/options.hpp>

#include "python/bridge/reaper.hpp"

namespace ranksim::python {

/// MASTER_PORT, which stands for the job's own store.
inline constexpr int master_port = 29500;

/// Tells `sitecustomize.py` what its process is for.
inline constexpr const char* posting_variable = "RANKSIM_POSTING";

int ranks_on_host_of(int rank, const Options& options);

/// What torchrun would tell the rank, with a node for each emulated host.
Variables torchrun_variables(const Options& options, int rank, int attempt);

/// What must be in place before Python starts. `modules` goes first on its path.
Variables interpreter_variables(int rank, const std::string& modules, bool has_gpus);

/// CUDA_VISIBLE_DEVICES picks among a host's virtual GPUs. An inherited value that names none, or
/// others than these `gpus`, is meant for this machine's. Then this says so, and unsets it.
void disregard_the_machines_gpus(int gpus);

}  // namespace ranksim::python
