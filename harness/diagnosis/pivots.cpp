#include "harness/diagnosis/pivots.hpp"

#include <algorithm>
#include <functional>

#include "harness/state/rank_sets.hpp"

namespace ranksim::harness {
namespace {

/// Null unless the rank is a waiter.
const PendingCall* call_of(int rank, const WaitPoint& point) {
  const auto waiter = std::ranges::lower_bound(point.waiters, rank);
  if (!point.is_call() || waiter == point.waiters.end() || *waiter != rank) return nullptr;
  return &point.calls[static_cast<std::size_t>(waiter - point.waiters.begin())];
}

/// For a party of both calls.
bool puts_first(int rank, const WaitPoint& first, const WaitPoint& second) {
  if (is_among(rank, first.absent)) return false;
  if (is_among(rank, second.absent)) return true;
  const PendingCall* const one = call_of(rank, first);
  const PendingCall* const other = call_of(rank, second);
  if (one != nullptr && other != nullptr) return one->number < other->number;
  // A rank that only has to send in a rooted call may be through it.
  const bool is_through = one == nullptr && !is_among(rank, first.queued);
  return is_among(rank, second.queued) ? is_through || first.group == second.group
                                       : is_through && other != nullptr;
}

/// The ranks that agree with the side that its call comes before the rival.
std::size_t count_witnesses(const Pivot& pivot) {
  const WaitPoint& own = *pivot.point;
  const WaitPoint& rival = *pivot.rival;
  if (!own.is_call() || !rival.is_call()) return pivot.side.size();
  const auto witnesses = std::ranges::count_if(own.parties, [&](int rank) {
    return is_among(rank, rival.parties) && puts_first(rank, own, rival);
  });
  return std::max(pivot.side.size(), static_cast<std::size_t>(witnesses));
}

bool is_above(Site site, Site other) {
  return site.line < other.line && std::string_view(site.file) == other.file;
}

/// Whether the rival's line lies between those of the side's last two calls.
bool has_jumped_the_rival(const Pivot& pivot) {
  const PendingCall* const call = call_of(pivot.side.front(), *pivot.point);
  if (call == nullptr || !pivot.rival->is_call()) return false;
  // Two ranks that both send first, each in a branch of its own, have made the same mistake.
  if (pivot.point->kind == WaitPoint::Kind::transfer &&
      pivot.rival->parties == pivot.point->parties)
    return false;
  const Site missed = pivot.rival->calls.front().site;
  return is_above(missed, call->site) && (call->after.line == 0 || is_above(call->after, missed));
}

/// Of two sides, the one with fewer ranks beside it in its call, unless it stands above the other.
bool is_the_odd_one_out(const Pivot& pivot) {
  const WaitPoint& own = *pivot.point;
  const WaitPoint& rival = *pivot.rival;
  return own.is_call() && rival.is_call() && own.waiters.size() < rival.waiters.size() &&
         !is_above(own.calls.front().site, rival.calls.front().site);
}

void keep_if_any(std::vector<Pivot>& pivots, bool (*is_suspect)(const Pivot&)) {
  if (std::ranges::any_of(pivots, is_suspect)) std::erase_if(pivots, std::not_fn(is_suspect));
}

}  // namespace

std::vector<int> likeliest_culprits(std::vector<Pivot> pivots, bool trusts_lines) {
  std::size_t fewest = SIZE_MAX;
  for (const Pivot& pivot : pivots) fewest = std::min(fewest, count_witnesses(pivot));
  std::erase_if(pivots, [&](const Pivot& pivot) { return count_witnesses(pivot) > fewest; });
  if (trusts_lines) keep_if_any(pivots, has_jumped_the_rival);
  if (trusts_lines && pivots.size() == 2 && pivots[0].rival == pivots[1].point &&
      pivots[1].rival == pivots[0].point)
    keep_if_any(pivots, is_the_odd_one_out);

  std::vector<int> culprits;
  for (const Pivot& pivot : pivots)
    culprits.insert(culprits.end(), pivot.side.begin(), pivot.side.end());
  return sorted_set(std::move(culprits));
}

}  // namespace ranksim::harness
