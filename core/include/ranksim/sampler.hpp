#pragma once

#include <cstdint>
#include <ranksim/detail/handle.hpp>
#include <ranksim/site.hpp>
#include <vector>

namespace ranksim {

namespace detail {
struct SamplerIdentity;
}  // namespace detail

struct SamplerOptions {
  bool shuffle = true;
  /// With the epoch, it picks the order that PyTorch's DistributedSampler has.
  std::uint64_t seed = 0;
  /// Evens the shares out by leaving out the end of the order, and not by padding it.
  bool drop_last = false;
  /// False: every sample exactly once, so the first ranks may get one more than the others.
  bool pad = true;
  /// Gives each rank a block of the order, and not every n-th sample of it.
  bool contiguous = false;
};

/// Deals the indices of a data set out to ranks. It sends nothing, so all must be given the same
/// size, options and epoch; the `sampler` check warns where samples are repeated or lost.
class DistributedSampler {
 public:
  /// For the calling rank, among those of its `world()`.
  explicit DistributedSampler(std::int64_t size, SamplerOptions options = {},
                              Site site = Site::here());
  /// For share `rank` of `replicas`. It works outside a run too.
  DistributedSampler(std::int64_t size, int replicas, int rank, SamplerOptions options = {},
                     Site site = Site::here());

  /// Selects that epoch's order. It is 0 at first.
  void set_epoch(std::uint64_t epoch) { epoch_ = epoch; }
  std::uint64_t epoch() const { return epoch_; }

  /// The length of this rank's share.
  std::int64_t size() const;
  /// This rank's share of the epoch. Each call on a shuffled one counts as a pass. Shuffling takes
  /// 4 bytes for each sample of the data set meanwhile.
  std::vector<std::int64_t> indices(Site site = Site::here()) const;

  // A program that asks for these is taken to allow for them, and gets no warning of them.
  /// How many indices at the end of this rank's share are copies, to be masked in a metric.
  std::int64_t padding() const;
  /// How many samples `drop_last` leaves out of each epoch.
  std::int64_t dropped() const;

 private:
  std::int64_t samples_;
  int replicas_;
  int rank_;
  SamplerOptions options_;
  Site made_at_;
  detail::Ref<detail::SamplerIdentity> identity_;
  std::uint64_t epoch_ = 0;
};

}  // namespace ranksim
