#include "emulator/network/conditions.hpp"

#include <algorithm>

#include "core/support/assert.hpp"
#include "core/support/deadline.hpp"

namespace ranksim::emulator {

bool Conditions::Cut::separates(int from, int to) const {
  const bool leaves = std::ranges::binary_search(ranks, from);
  if (leaves == std::ranges::binary_search(ranks, to)) return false;
  if (other) return *other == (leaves ? to : from);
  return leaves || !one_way;
}

void Conditions::cut(std::vector<int> ranks, bool one_way, Duration end) {
  RANKSIM_ASSERT(std::ranges::is_sorted(ranks));
  cuts_.push_back({std::move(ranks), one_way, std::nullopt, end});
}

void Conditions::degrade(int rank, int other, const LinkFault& change, Duration end) {
  if (change.loss < 1) {
    paths_.push_back({{rank, other}, change, end});
  } else {
    cuts_.push_back({{rank}, false, other, end});
  }
}

void Conditions::forget_healed(Duration now) {
  const auto has_healed = [now](const auto& condition) { return condition.end <= now; };
  std::erase_if(cuts_, has_healed);
  std::erase_if(paths_, has_healed);
  std::erase_if(closed_, has_healed);
}

Duration Conditions::next_passage(int from, int to, Duration now) const {
  Duration passage = now;
  for (const Cut& cut : cuts_) {
    if (cut.end > passage && cut.separates(from, to)) passage = cut.end;
  }
  return passage;
}

Conditions::Path* Conditions::find_path(int from, int to, Duration now) {
  const auto newest = std::find_if(paths_.rbegin(), paths_.rend(), [&](const Path& path) {
    return now < path.end && std::ranges::is_permutation(path.ranks, std::array{from, to});
  });
  return newest == paths_.rend() ? nullptr : &*newest;
}

bool Conditions::is_closed(Endpoint port, Duration now) const {
  return std::ranges::any_of(
      closed_, [&](const ClosedPort& closed) { return closed.port == port && now < closed.end; });
}

Duration last_retransmission(const Conditions::Path& path, Duration departure, Random& random) {
  RANKSIM_ASSERT(path.change.loss < 1);
  // Linux's TCP_RTO_MIN and TCP_RTO_MAX.
  constexpr Duration timeout_max = std::chrono::seconds(120);
  Duration timeout = std::chrono::milliseconds(200);
  while (departure < path.end && random.uniform() < path.change.loss) {
    departure = detail::after(departure, timeout);
    timeout = std::min(2 * timeout, timeout_max);
  }
  return departure;
}

}  // namespace ranksim::emulator
