#include "training/round.hpp"

namespace ranksim::detail {

Round::Slot Round::reserve(bool travels, const Region& whole, const Region& part) {
  // The parts are packed one after another, so that each is contiguous. Those ahead of this one are
  // the ones that begin earlier in dimension 0, then those that do in dimension 1, and so on.
  std::int64_t ahead = 0;
  std::int64_t whole_count = 1;
  std::int64_t part_count = 1;
  for (std::size_t dim = 0; dim < whole.size(); ++dim) {
    ahead = (ahead * whole[dim].length()) + (part_count * part[dim].begin);
    whole_count *= whole[dim].length();
    part_count *= part[dim].length();
  }
  std::int64_t& used = travels ? travelling_count_ : staying_count_;
  const Slot slot{travels, used + (travels && part_count > 0 ? ahead : 0)};
  used += travels ? whole_count : part_count;
  return slot;
}

void Round::allocate(const Device& device, Caller caller) {
  travelling_ = allocate_zeros(device, {travelling_count_}, DType::float64, caller);
  staying_ = allocate_zeros(device, {staying_count_}, DType::float64, caller);
}

void Round::add_up(const ProcessGroup& group, std::string label, const CallOptions& options) {
  if (travelling_count_ > 0)
    group.all_reduce(travelling_.set_label(std::move(label)), ReduceOp::sum, options);
}

}  // namespace ranksim::detail
