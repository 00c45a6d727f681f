#pragma once

#include <ranksim/options.hpp>

#include "bridge/protocol/client.hpp"

namespace ranksim::bridge {

/// MASTER_PORT, which stands for the job's own store.
inline constexpr int master_port = 29500;

/// Tells the client what its process is for.
inline constexpr const char* posting_variable = "RANKSIM_POSTING";

int ranks_on_host_of(int rank, const Options& options);

/// What torchrun would tell the rank, with a node for each emulated host.
Variables torchrun_variables(const Options& options, int rank, int attempt);

/// What must be in place before a process starts. `folder` has the client's files.
Variables starting_variables(const Client& client, int rank, const std::string& folder,
                             bool has_gpus);

/// CUDA_VISIBLE_DEVICES picks among a host's virtual GPUs. An inherited value that names none, or
/// others than these `gpus`, is meant for this machine's. Then this says so, and unsets it.
void disregard_the_machines_gpus(int gpus);

/// Unsets the variables of srun and mpirun, from which every rank would take this task's place for
/// its own.
void forget_the_machines_launcher();

}  // namespace ranksim::bridge
