#include "core/model/sample_partition.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>
#include <ranksim/range.hpp>

namespace ranksim::detail {
namespace {

/// From this size on, PyTorch finds the bias of a 32-bit remainder too large.
constexpr std::uint64_t wide_draws_size_min = std::numeric_limits<std::uint32_t>::max() / 20;

/// The standard fixes what mt19937 yields, unlike std::shuffle and the distributions.
template <class Index>
std::vector<Index> permutation(std::uint64_t size, std::uint32_t seed) {
  std::mt19937 generator(seed);
  std::vector<Index> order(size);
  if (size < wide_draws_size_min) {
    std::iota(order.begin(), order.end(), Index{0});
    for (std::uint64_t place = 0; place + 1 < size; ++place)
      std::swap(order[place], order[place + (generator() % (size - place))]);
    return order;
  }
  for (std::uint64_t place = 0; place < size; ++place) {
    const std::uint64_t high = generator();
    const std::uint64_t other = ((high << 32U) | generator()) % (place + 1);
    order[place] = order[other];
    order[other] = static_cast<Index>(place);
  }
  return order;
}

}  // namespace

std::int64_t SamplePartition::length(int share) const {
  if (!options.pad) return part_of({0, size}, replicas, share).length();
  return (size / replicas) + (!options.drop_last && size % replicas != 0 ? 1 : 0);
}

std::uint64_t SamplePartition::position(int share, std::int64_t item) const {
  // Unsigned, since the padding of a size near 2^63 lies beyond it.
  const auto wide = [](auto number) { return static_cast<std::uint64_t>(number); };
  if (!options.contiguous) return wide(share) + (wide(item) * wide(replicas));
  if (!options.pad) return wide(part_of({0, size}, replicas, share).begin + item);
  return (wide(share) * wide(length(share))) + wide(item);
}

std::int64_t SamplePartition::padding(int share) const {
  const std::int64_t items = length(share);
  if (items == 0) return 0;
  const std::uint64_t end = position(share, items - 1) + 1;
  if (end <= static_cast<std::uint64_t>(size)) return 0;
  const auto beyond = static_cast<std::int64_t>(end - static_cast<std::uint64_t>(size));
  return options.contiguous ? std::min(items, beyond) : 1;
}

SampleOrder::SampleOrder(const SamplePartition& partition)
    : size_(static_cast<std::uint64_t>(partition.size)) {
  const auto [size, is_shuffled, seed] = partition.order_key();
  if (!is_shuffled) return;
  if (size <= std::numeric_limits<std::uint32_t>::max()) {
    narrow_ = permutation<std::uint32_t>(size_, seed);
  } else {
    wide_ = permutation<std::int64_t>(size_, seed);
  }
}

std::int64_t SampleOrder::operator[](std::uint64_t position) const {
  const std::uint64_t place = position < size_ ? position : position % size_;
  if (!narrow_.empty()) return narrow_[place];
  return wide_.empty() ? static_cast<std::int64_t>(place) : wide_[place];
}

std::vector<std::int64_t> SampleOrder::share(const SamplePartition& partition, int share) const {
  std::vector<std::int64_t> samples(static_cast<std::size_t>(partition.length(share)));
  const auto stride =
      static_cast<std::uint64_t>(partition.options.contiguous ? 1 : partition.replicas);
  std::uint64_t position = partition.position(share, 0);
  for (std::int64_t& sample : samples) {
    sample = (*this)[position];
    position += stride;
  }
  return samples;
}

}  // namespace ranksim::detail
