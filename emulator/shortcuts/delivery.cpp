#include "emulator/shortcuts/delivery.hpp"

#include "core/numerics/magnitude.hpp"

namespace ranksim::emulator {

bool Delivery::add(const detail::Collective& call) {
  const auto place = static_cast<std::size_t>(call.rank());
  RANKSIM_ASSERT(fits(call.call) && calls_[place] == nullptr);
  calls_[place] = &call.call;
  parties_[place] = {call.inputs.data(), call.outputs.data()};
  if (++begun_ < parties_.size()) return false;
  work_out(call.call, call.reduction, parties_);
  return true;
}

void Delivery::insure(int rank) {
  const detail::Call* const call = calls_[static_cast<std::size_t>(rank)];
  if (call == nullptr || copies_.contains(rank)) return;
  Copy& copy = copies_[rank];
  copy.inputs.assign(call->inputs.begin(), call->inputs.end());
  copy.outputs.assign(call->outputs.begin(), call->outputs.end());

  const bool is_in_place = call->type().is_in_place();
  std::vector<detail::Buffer>& brought = is_in_place ? copy.outputs : copy.inputs;
  const std::int64_t width = size_of(call->dtype);
  copy.bytes.resize(static_cast<std::size_t>(detail::total_count(brought) * width));
  std::byte* next = copy.bytes.data();
  for (detail::Buffer& buffer : brought) {
    const std::byte* const source = std::exchange(buffer.data, next);
    next = std::copy_n(source, buffer.count * width, next);
  }
  for (detail::Buffer& buffer : is_in_place ? copy.inputs : copy.outputs) buffer.data = nullptr;
}

bool Delivery::drop(int rank) {
  const auto place = static_cast<std::size_t>(rank);
  if (std::exchange(calls_[place], nullptr) == nullptr) return true;
  const auto copy = copies_.find(rank);
  if (copy == copies_.end()) return false;
  parties_[place] = {copy->second.inputs.data(), copy->second.outputs.data()};
  return true;
}

}  // namespace ranksim::emulator
