#include "scenarios/workloads/training/dispatch.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace ranksim::scenarios {
namespace {

/// The places of the keys, in the order that sorts them. For a permutation, that is its inverse.
Indices sorting_order(const Indices& keys) {
  Indices order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](std::int64_t place) { return keys[static_cast<std::size_t>(place)]; });
  return order;
}

}  // namespace

Dispatch::Dispatch(ProcessGroup group, std::int64_t experts, const Indices& choices,
                   std::int64_t rows_max)
    : group_(std::move(group)), sending_order_(sorting_order(choices)) {
  Indices counts(static_cast<std::size_t>(experts));
  for (const std::int64_t expert : choices) ++counts[static_cast<std::size_t>(expert)];
  Indices experts_by_rank;
  for (int rank = 0; rank < group_.size(); ++rank) {
    const Range owned = part_of({0, experts}, group_.size(), rank);
    experts_by_rank.push_back(owned.length());
    sent_.push_back(std::reduce(counts.begin() + owned.begin, counts.begin() + owned.end));
  }

  Rank& self = this_rank();
  const std::int64_t own = experts_by_rank[static_cast<std::size_t>(group_.rank())];
  const Tensor arriving = self.zeros({group_.size() * own}, DType::int64);
  group_.all_to_all(arriving, self.tensor(counts, {experts}).set_label("counts"),
                    Indices(sent_.size(), own), experts_by_rank);

  received_.resize(sent_.size());
  starts_.resize(static_cast<std::size_t>(own) + 1);
  Indices expert_by_row;
  std::size_t place = 0;
  for (const std::int64_t count : arriving.to_vector<std::int64_t>()) {
    if (count < 0 || count > rows_max)
      throw std::runtime_error("a rank announced " + std::to_string(count) + " rows for an expert");
    const std::size_t expert = place % static_cast<std::size_t>(own);
    received_[place++ / static_cast<std::size_t>(own)] += count;
    starts_[expert + 1] += count;
    expert_by_row.insert(expert_by_row.end(), static_cast<std::size_t>(count),
                         static_cast<std::int64_t>(expert));
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  expert_order_ = sorting_order(expert_by_row);
}

Tensor Dispatch::exchange(const Tensor& rows, const Indices& received, const Indices& sent) const {
  const std::int64_t count = std::reduce(received.begin(), received.end());
  Tensor arrived = this_rank().zeros({count, rows.shape()[1]}, rows.dtype());
  group_.all_to_all(arrived, rows, received, sent);
  return arrived;
}

Tensor Dispatch::to_experts(const Tensor& rows) const {
  return take_rows(exchange(take_rows(rows, sending_order_), received_, sent_), expert_order_);
}

Tensor Dispatch::rows_of(std::size_t own_expert, const Tensor& all) const {
  return all.narrow(starts_[own_expert], starts_[own_expert + 1] - starts_[own_expert]);
}

Tensor Dispatch::from_experts(const Tensor& rows) const {
  const Tensor returned = exchange(take_rows(rows, sorting_order(expert_order_)), sent_, received_);
  return take_rows(returned, sorting_order(sending_order_));
}

}  // namespace ranksim::scenarios
