#include "harness/checks/stall_diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/support/text.hpp"
#include "harness/checks/check.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Obstacle = Standstill::Obstacle;
using State = Standstill::State;

/// "ranks 0-2 wait in barrier #1 on world".
std::string waiting_in(const Obstacle& obstacle, const std::vector<int>& waiters) {
  return fmt::format("{} {} {}", format_ranks(waiters), waiters.size() == 1 ? "waits" : "wait",
                     obstacle.name);
}

std::string waiting_in(const Obstacle& obstacle) { return waiting_in(obstacle, obstacle.waiters); }

std::vector<int> ended_among(const Standstill& standstill, const std::vector<int>& ranks) {
  std::vector<int> ended;
  for (const int rank : ranks) {
    if (Standstill::is_ended(standstill.state(rank))) ended.push_back(rank);
  }
  return ended;
}

Finding unmatched_call(const Obstacle& obstacle, const std::vector<int>& ended,
                       const Ledger& ledger) {
  std::vector<int> callers = obstacle.waiters;
  std::vector<int> leavers = ended;
  if (obstacle.sequence > 0) {
    // A rank that was still on its way at the first sign of trouble has chosen its side by now.
    callers.clear();
    leavers.clear();
    for (const int member : ledger.members(obstacle.group).expand()) {
      const Membership* const membership = ledger.membership(member, obstacle.group);
      const RankRecord& record = ledger.rank(member);
      const bool came =
          membership != nullptr && membership->collectives_issued >= obstacle.sequence;
      const bool left =
          std::ranges::binary_search(ended, member) || (record.has_ended && !record.uncaught);
      (!came && left ? leavers : callers).push_back(member);
    }
    std::ranges::sort(callers);
    std::ranges::sort(leavers);
  }
  return {.kind = "unmatched_call",
          .message = fmt::format("{}, but {} ended without {}", waiting_in(obstacle, callers),
                                 format_ranks(leavers),
                                 obstacle.is_call ? "making that call" : "answering"),
          .culprits = outvoted({callers, leavers})};
}

/// The waits on the store and on sockets, as one.
Obstacle all_open_ended(const Standstill& standstill) {
  Obstacle all;
  for (const Obstacle& obstacle : standstill.obstacles) {
    if (obstacle.is_call) continue;
    all.name = all.waiters.empty() ? obstacle.name : "on the store or on sockets";
    all.waiters.insert(all.waiters.end(), obstacle.waiters.begin(), obstacle.waiters.end());
  }
  std::ranges::sort(all.waiters);
  return all;
}

Finding late_rank(const Obstacle& obstacle, std::vector<int> busy) {
  const bool is_one = busy.size() == 1;
  return {.kind = "late_rank",
          .message = fmt::format("{} until the timeout, while {} {} still busy",
                                 waiting_in(obstacle), format_ranks(busy), is_one ? "is" : "are"),
          .culprits = std::move(busy)};
}

/// Peels off the ranks that wait for a busy rank, or that no blocked rank waits for, until only
/// cycles are left. A wait on the store or a socket counts as a wait for every other blocked rank.
std::vector<const Obstacle*> cycles_in(const Standstill& standstill) {
  const std::vector<Obstacle>& obstacles = standstill.obstacles;
  // One graph over ranks and obstacles: a rank points to its obstacles, and those to who is absent.
  const std::size_t ranks = standstill.states.size();
  const std::size_t anyone = ranks + obstacles.size();
  std::vector<std::vector<std::size_t>> forward(anyone + 1);
  std::vector<std::vector<std::size_t>> backward(anyone + 1);
  const auto connect = [&](std::size_t from, std::size_t to) {
    forward[from].push_back(to);
    backward[to].push_back(from);
  };
  const bool anyone_is_busy = !standstill.all_in(State::busy).empty();
  for (std::size_t index = 0; index < obstacles.size(); ++index) {
    for (const int waiter : obstacles[index].waiters)
      connect(static_cast<std::size_t>(waiter), ranks + index);
    for (const int absent : obstacles[index].absent)
      connect(ranks + index, static_cast<std::size_t>(absent));
    if (!obstacles[index].is_call && !anyone_is_busy) connect(ranks + index, anyone);
  }
  for (const int rank : standstill.all_in(State::blocked))
    connect(anyone, static_cast<std::size_t>(rank));

  std::vector<bool> is_peeled(forward.size());
  const auto peel = [&](const auto& edges, const auto& reverse_edges) {
    std::vector<std::size_t> remaining(edges.size());
    std::vector<std::size_t> loose;
    for (std::size_t node = 0; node < edges.size(); ++node) {
      for (const std::size_t next : edges[node]) remaining[node] += is_peeled[next] ? 0U : 1U;
      if (!is_peeled[node] && remaining[node] == 0) loose.push_back(node);
    }
    while (!loose.empty()) {
      const std::size_t node = loose.back();
      loose.pop_back();
      is_peeled[node] = true;
      for (const std::size_t previous : reverse_edges[node]) {
        if (!is_peeled[previous] && --remaining[previous] == 0) loose.push_back(previous);
      }
    }
  };
  peel(forward, backward);
  peel(backward, forward);

  std::vector<const Obstacle*> cycles;
  for (std::size_t index = 0; index < obstacles.size(); ++index) {
    if (!is_peeled[ranks + index]) cycles.push_back(&obstacles[index]);
  }
  return cycles;
}

Finding deadlock(const std::vector<const Obstacle*>& cycles) {
  constexpr std::size_t shown_max = 4;
  std::string message;
  std::vector<std::vector<int>> sides;
  for (const Obstacle* obstacle : cycles) {
    sides.push_back(obstacle->waiters);
    if (sides.size() > shown_max) continue;
    message += fmt::format("{}{}", message.empty() ? "" : "; ", waiting_in(*obstacle));
    if (obstacle->sequence > 0) message += " for " + format_ranks(obstacle->absent);
  }
  if (sides.size() > shown_max) message += fmt::format("; and {} more", sides.size() - shown_max);
  return {.kind = "deadlock",
          .message = std::move(message),
          .culprits = sides.size() == 1 ? sides.front() : outvoted(sides)};
}

}  // namespace

std::optional<Finding> diagnose(const Standstill& standstill, const Ledger& ledger) {
  for (const Obstacle& obstacle : standstill.obstacles) {
    const std::vector<int> ended = ended_among(standstill, obstacle.absent);
    if (!ended.empty()) return unmatched_call(obstacle, ended, ledger);
  }

  const std::vector<int> busy = standstill.all_in(State::busy);
  const auto is_open_ended = [](const Obstacle& obstacle) { return !obstacle.is_call; };
  const auto open_ended = std::ranges::find_if(standstill.obstacles, is_open_ended);
  // Any rank might have set a key. If none that is left can, those that have ended should have.
  if (open_ended != standstill.obstacles.end() && busy.empty()) {
    std::vector<int> everyone(standstill.states.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    const std::vector<int> ended = ended_among(standstill, everyone);
    if (!ended.empty()) return unmatched_call(all_open_ended(standstill), ended, ledger);
  }

  if (const auto cycles = cycles_in(standstill); !cycles.empty()) return deadlock(cycles);

  for (const Obstacle& obstacle : standstill.obstacles) {
    std::vector<int> late = standstill.select(obstacle.absent, State::busy);
    if (!late.empty()) return late_rank(obstacle, std::move(late));
  }
  if (open_ended != standstill.obstacles.end() && !busy.empty())
    return late_rank(*open_ended, busy);
  return std::nullopt;
}

}  // namespace ranksim::harness
