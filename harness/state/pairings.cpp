#include "harness/state/pairings.hpp"

#include <algorithm>

#include "core/support/assert.hpp"

namespace ranksim::harness {

using namespace detail;

CallKey CallKey::of(int rank, const PendingCall& call) {
  if (!is_point_to_point(call.kind)) return {call.group, call.sequence};
  const bool sends = type_of(call.kind).peer == PeerRole::receiver;
  return {call.group, call.turn, sends ? rank : call.peer, sends ? call.peer : rank};
}

inline CallKey Pairings::key_of(int rank, const Call& call, GroupId group, const JobState& job) {
  return is_point_to_point(call.kind) ? CallKey::of(rank, job.summarise(call, group))
                                      : CallKey{group, call.sequence};
}

[[gnu::always_inline]] inline Pairing* Pairings::find(const CallKey& key) {
  if (recent_ != nullptr && recent_->key == key) return recent_;
  const auto found = open_.find(key);
  return recent_ = found == open_.end() ? nullptr : &found->second;
}

[[gnu::noinline]] Pairing& Pairings::begin(const CallKey& key, const Call& call,
                                           const JobState& job) {
  // More would be wasted where a few ranks run far ahead of a large group.
  constexpr int room_max = 64;
  Pairing& pairing = *(recent_ = &open_[key]);
  pairing.key = key;
  pairing.kind = call.kind;
  pairing.parties = key.is_transfer() ? 2 : job.members(key.group).size();
  if (call.is_blocking)
    pairing.issuers.reserve(static_cast<std::size_t>(std::min(pairing.parties, room_max)));
  pairing.pattern_ = CallPattern::of(call);
  pairing.alike = pairing.pattern_ ? 1 : 0;
  return pairing;
}

Pairing* Pairings::enter(int rank, std::uint64_t order, const CallIssued& issued,
                         const JobState& job) {
  if (job.membership(rank, issued.group)->has_failed) return nullptr;
  const Call& call = *issued.call;
  const CallKey key = key_of(rank, call, issued.group, job);
  RANKSIM_ASSERT(key.position >= 1);
  Pairing* pairing = find(key);
  if (pairing == nullptr) {
    pairing = &begin(key, call, job);
  } else if (pairing->is_uniform() && pairing->pattern_->fits(call)) {
    ++pairing->alike;
  }
  RANKSIM_ASSERT(!pairing->is_complete());
  pairing->issuers.push_back({rank, call.site, call.made_by, order});
  return pairing;
}

Pairing* Pairings::of(int rank, const Call& call, GroupId group, const JobState& job) {
  // In a large job, the table is cold and the rank's own calls are not.
  if (const auto& pending = job.membership(rank, group)->pending;
      !pending.empty() && pending.front().pairing != nullptr && call.sequence != 0 &&
      pending.front().sequence == call.sequence)
    return pending.front().pairing;
  return look_up(rank, call, group, job);
}

[[gnu::noinline]] Pairing* Pairings::look_up(int rank, const Call& call, GroupId group,
                                             const JobState& job) {
  return find(key_of(rank, call, group, job));
}

void Pairings::leave(int rank, const CallFinished& finished, const JobState& job) {
  if (finished.failure != nullptr) return;
  for (const PendingCall& call : job.membership(rank, finished.group)->pending) {
    if (call.number != finished.number) break;
    Pairing* const pairing = call.pairing;
    if (pairing == nullptr) continue;
    RANKSIM_ASSERT(pairing->succeeded < std::ssize(pairing->issuers));
    if (++pairing->succeeded == pairing->parties) close(*pairing);
  }
}

[[gnu::noinline]] void Pairings::close(const Pairing& pairing) {
  if (recent_ == &pairing) recent_ = nullptr;
  open_.erase(CallKey(pairing.key));
}

std::vector<Pairing*> Pairings::open() {
  std::vector<Pairing*> all;
  all.reserve(open_.size());
  for (auto& [key, pairing] : open_) all.push_back(&pairing);
  std::ranges::sort(all, {}, &Pairing::key);
  return all;
}

}  // namespace ranksim::harness
