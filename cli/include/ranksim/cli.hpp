#pragma once

namespace ranksim {

/// The `ranksim` command. Call it from a main() of your own, after `register_workload`, to get one
/// that knows your workloads.
///
/// Returns 0 if every scenario passed or met its `expect`, 1 if one failed, 2 for bad input, and 3
/// if the backend cannot run here.
int cli_main(int argc, char** argv);

}  // namespace ranksim
