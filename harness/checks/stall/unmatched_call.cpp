#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/support/text.hpp"
#include "harness/checks/stall/inquiry.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Obstacle = Standstill::Obstacle;
using State = Standstill::State;

std::vector<int> ended_among(const std::vector<int>& ranks, const Standstill& standstill) {
  std::vector<int> ended;
  for (const int rank : ranks) {
    if (Standstill::is_ended(standstill.state(rank))) ended.push_back(rank);
  }
  return ended;
}

FindingSite last_site_of(int rank, const Ledger& ledger) {
  const RankRecord& record = ledger.rank(rank);
  const std::string_view verb = record.uncaught ? "threw" : "returned";
  if (!record.last_call) return {.rank = rank, .note = fmt::format("{} without a call", verb)};
  return ledger.site(rank, record.last_call->site,
                     fmt::format("{} after {}", verb, ledger.call_name(*record.last_call)));
}

Finding unmatched_call(const Obstacle& obstacle, const std::vector<int>& callers,
                       const std::vector<int>& leavers, const Ledger& ledger) {
  Finding finding{.kind = "unmatched_call",
                  .message = fmt::format("{}, but {} ended without {}", obstacle.describe(callers),
                                         format_ranks(leavers),
                                         obstacle.is_call() ? "making that call" : "answering"),
                  .culprits = outvoted({callers, leavers})};
  if (!obstacle.is_call()) finding.help = "check the key or address on both sides, and who sets it";
  for (const int rank : leavers) finding.sites.push_back(last_site_of(rank, ledger));
  return finding;
}

/// A rank that was still on its way at the first sign of trouble has chosen its side by now.
Finding unmatched_collective(const Obstacle& obstacle, const std::vector<int>& ended,
                             const Ledger& ledger) {
  std::vector<int> callers;
  std::vector<int> leavers;
  for (const int member : obstacle.parties) {
    const Membership* const membership = ledger.membership(member, obstacle.group);
    const RankRecord& record = ledger.rank(member);
    const bool came = membership != nullptr && membership->collectives.issued >= obstacle.sequence;
    const bool returned = record.has_ended && !record.uncaught;
    const bool gave_up = membership != nullptr && membership->has_failed;
    if (std::ranges::binary_search(ended, member) || (!came && returned && !gave_up)) {
      leavers.push_back(member);
    } else if (came || !record.lost_to) {
      callers.push_back(member);
    }
  }
  return unmatched_call(obstacle, callers, leavers, ledger);
}

}  // namespace

Explanation explain_by_ended_caller(const Inquiry& inquiry) {
  for (const Obstacle* const obstacle : inquiry.obstacles) {
    if (!obstacle->is_call()) continue;
    const std::vector<int> ended = ended_among(obstacle->absent, inquiry.standstill);
    if (ended.empty()) continue;
    if (obstacle->kind == Obstacle::Kind::collective)
      return unmatched_collective(*obstacle, ended, inquiry.ledger);
    return unmatched_call(*obstacle, obstacle->waiters, ended, inquiry.ledger);
  }
  return std::nullopt;
}

Explanation explain_by_ended_peer(const Inquiry& inquiry) {
  for (const Obstacle* const obstacle : inquiry.obstacles) {
    const std::vector<int> ended = ended_among(obstacle->absent, inquiry.standstill);
    if (!ended.empty()) return unmatched_call(*obstacle, obstacle->waiters, ended, inquiry.ledger);
  }
  return std::nullopt;
}

// If no rank that is left can set a key, those that have ended should have.
Explanation explain_by_anyone_ended(const Inquiry& inquiry) {
  const Standstill& standstill = inquiry.standstill;
  if (!standstill.all_in(State::busy).empty()) return std::nullopt;
  Obstacle all;
  for (const Obstacle* const obstacle : inquiry.obstacles) {
    if (!obstacle->is_open_ended()) continue;
    all.name = all.waiters.empty() ? obstacle->name : "on the store or on sockets";
    all.waiters.insert(all.waiters.end(), obstacle->waiters.begin(), obstacle->waiters.end());
  }
  std::vector<int> everyone(standstill.states.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  const std::vector<int> ended = ended_among(everyone, standstill);
  if (all.waiters.empty() || ended.empty()) return std::nullopt;
  return unmatched_call(all, sorted_set(all.waiters), ended, inquiry.ledger);
}

}  // namespace ranksim::harness
