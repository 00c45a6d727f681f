#pragma once

namespace ranksim::gpu {

/// Registers a CUDA kernel for each op that needs one and has none of ours yet. A fallback alone
/// would lose to composite kernels, and to those of a CUDA build.
void install_kernels();

}  // namespace ranksim::gpu
