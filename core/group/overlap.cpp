#include "core/group/overlap.hpp"

#include <algorithm>

namespace ranksim::detail {

Overlap find_overlap(std::span<const Extent> inputs, pooled::Vector<Extent> outputs) {
  const auto start = [](const Extent& extent) { return std::pair(extent.space, extent.begin); };
  const auto finish = [](const Extent& extent) { return std::pair(extent.space, extent.end); };
  std::erase_if(outputs, [](const Extent& extent) { return extent.begin == extent.end; });
  std::ranges::sort(outputs, {}, start);
  if (std::ranges::adjacent_find(outputs, &Extent::overlaps) != outputs.end())
    return Overlap::two_outputs;
  for (const Extent& input : inputs) {
    const auto next = std::ranges::upper_bound(outputs, start(input), {}, finish);
    if (next != outputs.end() && next->overlaps(input)) return Overlap::input_and_output;
  }
  return Overlap::none;
}

}  // namespace ranksim::detail
