#include "scenarios/language/tensor_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/memory/tensor_budget.hpp"
#include "core/support/text.hpp"

namespace ranksim::scenarios {

TensorPlan::Name& TensorPlan::named(std::size_t name) {
  names_.resize(std::max(names_.size(), name + 1));
  return names_[name];
}

void TensorPlan::note(std::size_t name, DType dtype, double bytes, Site site) {
  Name& entry = named(name);
  entry.dtypes.insert(dtype);
  bytes_ += bytes - std::exchange(entry.bytes, bytes);
  if (peaks_.empty() || bytes_ > peaks_.back().bytes) peaks_.push_back({bytes_, site});
}

void TensorPlan::note_like(std::size_t name, std::size_t other) {
  std::set<DType> dtypes = dtypes_of(other);
  Name& entry = named(name);
  entry.dtypes.merge(dtypes);
  bytes_ -= std::exchange(entry.bytes, 0);
}

void TensorPlan::require_fits(detail::TensorBudget& budget, int ranks, int processes) const {
  const auto peak = std::ranges::upper_bound(
      peaks_, static_cast<double>(budget.limit()) * processes, {}, &Peak::bytes);
  if (peak == peaks_.end()) return;
  budget.refuse_run(peak->site, fmt::format("tensor: by this line the tensors of {} take {}{}",
                                            detail::count_of(ranks, "rank"),
                                            detail::format_bytes(peak->bytes / processes),
                                            processes > 1 ? " each" : ""));
}

}  // namespace ranksim::scenarios
