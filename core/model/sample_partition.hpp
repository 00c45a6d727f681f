#pragma once

#include <cstdint>
#include <ranksim/sampler.hpp>
#include <tuple>
#include <vector>

namespace ranksim::detail {

/// How one epoch of a data set is dealt out. The samples stand in an *order*, which padding wraps
/// around, and each replica's *share* is some positions of that.
struct SamplePartition {
  std::int64_t length(int share) const;
  /// Of an item of a share. It is `size` or more for padding.
  std::uint64_t position(int share, std::int64_t item) const;
  /// How many items at the end of a share are padding.
  std::int64_t padding(int share) const;
  /// How many positions at the end of the order are in no share.
  std::int64_t dropped() const { return options.drop_last ? size % replicas : 0; }

  /// Deals with equal keys have the same order. As in PyTorch, only the low 32 bits of the sum of
  /// the seed and the epoch count.
  auto order_key() const {
    return std::tuple(size, options.shuffle,
                      options.shuffle ? static_cast<std::uint32_t>(options.seed + epoch) : 0U);
  }

  std::int64_t size;
  int replicas;
  SamplerOptions options;
  std::uint64_t epoch;
};

/// The order of a deal: that of torch.randperm on the CPU, or else 0, 1, 2, which takes no memory.
class SampleOrder {
 public:
  explicit SampleOrder(const SamplePartition& partition);

  std::int64_t operator[](std::uint64_t position) const;
  /// For any deal with this order.
  std::vector<std::int64_t> share(const SamplePartition& partition, int share) const;

 private:
  std::uint64_t size_;
  std::vector<std::uint32_t> narrow_;
  std::vector<std::int64_t> wide_;
};

}  // namespace ranksim::detail
