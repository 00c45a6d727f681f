#include "bridge/services/made_up_calls.hpp"

namespace ranksim::bridge {

MadeUpCalls::Key MadeUpCalls::key_of(const detail::GroupLayout& group, const detail::Call& call) {
  if (!call.type().is_point_to_point()) return {group.id, call.sequence, -1, -1};
  const bool sends = call.type().peer == detail::PeerRole::receiver;
  return {group.id, call.turn, sends ? group.rank : call.peer, sends ? call.peer : group.rank};
}

void MadeUpCalls::mark(const detail::GroupLayout& group, const detail::Call& call) {
  open_[key_of(group, call)].is_marked = true;
}

bool MadeUpCalls::finish(const detail::GroupLayout& group, const detail::Call& call) {
  // One rank may finish before another has begun, and marked it.
  const auto entry = open_.try_emplace(key_of(group, call)).first;
  const bool is_marked = entry->second.is_marked;
  const int parties = call.type().is_point_to_point() ? 2 : group.size();
  if (++entry->second.finished == parties) open_.erase(entry);
  return is_marked;
}

}  // namespace ranksim::bridge
