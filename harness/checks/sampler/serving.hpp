#pragma once

#include <set>
#include <span>

#include "core/model/sample_partition.hpp"
#include "harness/checks/check.hpp"

namespace ranksim::harness {

/// Deals with equal keys are the same to the last index.
inline auto key_of(const detail::SamplePartition& partition) {
  const SamplerOptions& options = partition.options;
  return std::tuple(partition.size, partition.replicas, options.shuffle,
                    options.shuffle ? options.seed : 0, options.shuffle ? partition.epoch : 0,
                    options.drop_last, options.pad, options.contiguous);
}
using PartitionKey = decltype(key_of(std::declval<detail::SamplePartition>()));

/// One rank's share of one epoch.
struct Serving {
  int rank;
  detail::SamplePartition partition;
  int share;
  FindingSite site;
  std::uint64_t order;
  /// How often in a row this sampler had served the same before.
  std::int64_t repeats = 0;
};

// The `sampler` warnings, in reasons.cpp. Each takes one serving or more, by ascending rank.

/// The servings are of different deals. Nothing if those still serve every sample once.
std::optional<Verdict> explain_disagreement(std::span<const Serving> servings);
/// They are of one deal, and all that were made of it.
std::optional<Verdict> explain_takers(std::span<const Serving> servings);
/// They hold the padding of one deal.
Verdict explain_padding(std::span<const Serving> servings);
/// They are of a deal with drop_last, which never served `samples`.
Verdict explain_dropping(std::span<const Serving> servings, const std::set<std::int64_t>& samples);
/// They are a whole epoch, in the order of the one before.
Verdict explain_same_order(std::span<const Serving> servings);

}  // namespace ranksim::harness
