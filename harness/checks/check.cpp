#include "harness/checks/check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "core/numerics/magnitude.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::harness {

const detail::CallIssued* Moment::live_call() const {
  const auto* issued = event.as<detail::CallIssued>();
  if (issued != nullptr && !is_live)
    is_live = !ledger.membership(event.rank, issued->group)->has_failed;
  return issued != nullptr && *is_live ? issued : nullptr;
}

double Moment::largest_input() const {
  const detail::Call& call = *event.as<detail::DataTaken>()->call;
  if (!scanned) scanned = detail::largest_magnitude(call.sources(), call.dtype);
  return *scanned;
}

std::vector<int> outvoted(const std::vector<std::vector<int>>& sides) {
  std::size_t largest = 0;
  for (const auto& side : sides) largest = std::max(largest, side.size());
  const bool is_tie = std::ranges::count(sides, largest, &std::vector<int>::size) > 1;

  std::vector<int> culprits;
  for (const auto& side : sides) {
    if (is_tie || side.size() < largest) culprits.insert(culprits.end(), side.begin(), side.end());
  }
  return sorted_set(std::move(culprits));
}

std::vector<int> smallest_sides(const std::vector<std::vector<int>>& sides) {
  std::size_t smallest = SIZE_MAX;
  for (const auto& side : sides) {
    if (!side.empty()) smallest = std::min(smallest, side.size());
  }
  std::vector<int> culprits;
  for (const auto& side : sides) {
    if (side.size() == smallest) culprits.insert(culprits.end(), side.begin(), side.end());
  }
  return sorted_set(std::move(culprits));
}

std::vector<int> sorted_set(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  return ranks;
}

std::vector<int> without(const std::vector<int>& ranks, const std::vector<int>& others) {
  std::vector<int> rest;
  std::ranges::set_difference(ranks, others, std::back_inserter(rest));
  return rest;
}

bool may_overflow(const detail::Call& call) {
  return std::ranges::any_of(
      call.read, [](const Tensor& tensor) { return detail::Access::state(tensor)->may_overflow; });
}

bool is_out_of_step(const Finding& finding) {
  return finding.kind == "mismatch" || finding.kind == "unmatched_call" ||
         finding.kind == "deadlock";
}

bool is_same_line(Site left, Site right) {
  return left.line == right.line &&
         (left.file == right.file || std::string_view(left.file) == right.file);
}

std::string format_site(Site site) { return fmt::format("{}:{}", site.file, site.line); }

}  // namespace ranksim::harness
