#include "harness/ledger/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/group/layout.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {

using namespace detail;

void Ledger::record(const Event& event) {
  if (event.rank == no_rank) return;
  RankRecord& rank = ranks_[static_cast<std::size_t>(event.rank)];
  if (const auto* wait = event.as<WaitBegan>()) {
    rank.wait = {wait->reason,   wait->site, wait->deadline, wait->call, std::string(wait->what),
                 wait->unwinding};
  } else if (event.as<WaitEnded>() != nullptr) {
    rank.wait.reset();
  } else if (const auto* threw = event.as<ProgramThrew>()) {
    rank.uncaught = *threw->failure;
  } else if (event.as<RankEnded>() != nullptr) {
    rank.has_ended = true;
  } else if (const auto* joined = event.as<GroupJoined>()) {
    const GroupLayout& layout = *joined->layout;
    if (!groups_.contains(layout.id)) groups_[layout.id].members = layout.members;
    rank.groups[layout.id].group_rank = layout.rank;
  } else if (const auto* labelled = event.as<GroupLabelled>()) {
    groups_.at(labelled->group).name = "group " + quote(labelled->label);
  } else if (const auto* scope = event.as<ScopeEntered>()) {
    rank.scopes.emplace_back(scope->name);
  } else if (event.as<ScopeLeft>() != nullptr) {
    rank.scopes.pop_back();
  } else {
    record_call_event(event, rank);
  }
}

void Ledger::record_call_event(const Event& event, RankRecord& rank) {
  if (const auto* issued = event.as<CallIssued>()) {
    const Call& call = *issued->call;
    if (call.kind == CallKind::subgroup) groups_.at(issued->group).hidden_calls = 1;
    Membership& membership = rank.groups.at(issued->group);
    const int peer = is_point_to_point(call.kind) ? members(issued->group)[call.peer] : no_rank;
    membership.pending.push_back({issued->number, call.kind, call.sequence, peer, call.site});
    membership.collectives_issued = std::max(membership.collectives_issued, call.sequence);
  } else if (const auto* started = event.as<CallStarted>()) {
    Membership& membership = rank.groups.at(started->group);
    for (const PendingCall& call : membership.pending) {
      if (call.number != started->number) break;
      membership.collectives_started = std::max(membership.collectives_started, call.sequence);
    }
  } else if (const auto* finished = event.as<CallFinished>()) {
    std::list<PendingCall>& pending = rank.groups.at(finished->group).pending;
    while (!pending.empty() && pending.front().number == finished->number) pending.pop_front();
  }
}

const Membership* Ledger::membership(int rank, GroupId group) const {
  const auto& groups = this->rank(rank).groups;
  const auto found = groups.find(group);
  return found == groups.end() ? nullptr : &found->second;
}

const std::string& Ledger::group_name(GroupId group) const {
  const Group& record = groups_.at(group);
  if (record.name.empty()) {
    std::vector<int> ranks = record.members.expand();
    std::ranges::sort(ranks);
    record.name = group == world_id ? "world" : "the group of " + format_ranks(ranks);
  }
  return record.name;
}

std::string Ledger::call_name(const PendingCall& call, GroupId group) const {
  if (is_point_to_point(call.kind)) {
    return fmt::format("{} {} rank {} on {}", name_of(call.kind),
                       call.kind == CallKind::send ? "to" : "from", call.peer, group_name(group));
  }
  return collective_name(name_of(call.kind), call.sequence, group);
}

std::string Ledger::collective_name(std::string_view noun, std::int64_t sequence,
                                    GroupId group) const {
  const std::int64_t number = sequence - groups_.at(group).hidden_calls;
  if (number == 0) return "the making of " + group_name(group);
  return fmt::format("{} #{} on {}", noun, number, group_name(group));
}

bool Ledger::all_returned() const {
  return std::ranges::all_of(
      ranks_, [](const RankRecord& rank) { return rank.has_ended && !rank.uncaught; });
}

FindingSite Ledger::site(int rank, Site site, std::string note) const {
  std::string_view separator = ", in ";
  for (const std::string& scope : this->rank(rank).scopes) {
    note.append(std::exchange(separator, " > ")).append(quote(scope));
  }
  return {.rank = rank, .file = site.file, .line = site.line, .note = std::move(note)};
}

}  // namespace ranksim::harness
