#pragma once

#include <memory>

#include "core/context/rank_context.hpp"
#include "core/platform/communicator.hpp"

namespace ranksim::real {

/// The device and the communicators of one real rank.
class RankBackend {
 public:
  virtual ~RankBackend() = default;

  virtual const detail::Device& device() const = 0;
  virtual std::unique_ptr<detail::Communicator> join_world(detail::RankContext& context,
                                                           const detail::GroupLayout& world) = 0;
  /// After the rank has ended. It may block.
  virtual void shut_down() {}
};

/// `local_rank` is set under a launcher. Throws BackendUnavailableError, which says
/// what is missing. It changes the environment, so no other thread may be running.
std::unique_ptr<RankBackend> open_nccl_backend(const Options& options, int rank,
                                               std::optional<int> local_rank,
                                               detail::Platform& platform);

}  // namespace ranksim::real
