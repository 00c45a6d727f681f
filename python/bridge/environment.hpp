#pragma once

#include <ranksim/options.hpp>

#include "python/bridge/keeper.hpp"

namespace ranksim::python {

/// MASTER_PORT, which stands for the job's own store.
inline constexpr int master_port = 29500;

/// What torchrun would tell the rank, with a node for each emulated host.
Variables torchrun_variables(const Options& options, int rank, int attempt);

/// What must be in place before Python starts. `modules` goes first on its path.
Variables interpreter_variables(int rank, const std::string& modules);

}  // namespace ranksim::python
