#include <ranksim/errors.hpp>

#include "real/launch/rank_backend.hpp"

// All that a build without CUDA has of this folder.
namespace ranksim::real {

std::unique_ptr<RankBackend> open_nccl_backend(const Options&, int, std::optional<int>,
                                               detail::Platform&) {
  throw BackendUnavailableError(
      "the nccl backend is not part of this build of ranksim, which was configured without nvcc "
      "and nccl.h");
}

}  // namespace ranksim::real
