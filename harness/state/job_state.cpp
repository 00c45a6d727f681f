#include "harness/state/job_state.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "core/model/facts.hpp"
#include "core/model/group_layout.hpp"
#include "core/model/stream_work.hpp"
#include "core/support/assert.hpp"
#include "core/support/hash.hpp"
#include "core/support/text.hpp"
#include "harness/state/rank_sets.hpp"

namespace ranksim::harness {

using namespace detail;

void JobState::record(const Event& event) {
  RANKSIM_ASSERT(event.rank >= no_rank && event.rank < size());
  // These are many, and need not go through the chains of the rest.
  if (event.as<StreamWorkIssued>() != nullptr || event.as<KernelFinished>() != nullptr) return;
  record_job_event(event);
  if (event.rank != no_rank) record_rank_event(event, record_of(event.rank));
}

bool JobState::allows(std::string_view kind, const std::string& subject) const {
  return std::ranges::any_of(allowed_, [&](const auto& allowed) {
    return allowed.first == kind && fnmatch(allowed.second.c_str(), subject.c_str(), 0) == 0;
  });
}

void JobState::hear(const Remark& remark) {
  if (const auto* allowed = fact_in<Allowed>(remark))
    allowed_.emplace(allowed->kind, allowed->pattern);
  if (const auto* started = remark.as<ProcessStarted>()) language_ = started->language;
  if (const auto* made = remark.as<GroupMadeForTransfers>())
    ranks_[static_cast<std::size_t>(remark.rank)].groups.at(made->group).has_begun_with_transfers =
        true;
  if (const auto* made = remark.as<SetUpGroupMade>()) {
    groups_.at(made->group).sets_up = made->purpose;
    groups_.at(made->group).name = group_name(made->parent);
  }
}

void JobState::note_wait(int rank, Duration time, const WaitBegan& wait) {
  Wait& kept = record_of(rank).wait.emplace(wait.reason, wait.site, time, wait.deadline, wait.call,
                                            std::string(), wait.peer, wait.unwinding);
  // The wait for a plain call has neither.
  if (!wait.what.empty()) kept.what = wait.what;
  if (!wait.others.empty()) kept.others.assign(wait.others.begin(), wait.others.end());
}

void JobState::note_end_of_wait(int rank, const WaitEnded& ended) {
  record_of(rank).wait.reset();
  record_of(rank).keys_asked.clear();
  if (ended.failed) keys_.note_trouble();
}

void JobState::record_rank_event(const Event& event, RankRecord& rank) {
  if (const auto* raised = event.as<FailureRaised>()) {
    RANKSIM_ASSERT(rank.last_call.has_value());
    rank.handling = {raised->group, rank.last_call->number};
  } else if (const auto* threw = event.as<ProgramThrew>()) {
    rank.uncaught = *threw->failure;
  } else if (const auto* queried = event.as<StoreQueried>()) {
    if (KeyState::may_block(*queried)) rank.keys_asked.push_back(hash_text(queried->key));
  } else if (event.as<TestSkipped>() != nullptr) {
    rank.has_skipped = has_any_skipped_ = true;
  } else if (event.as<RankEnded>() != nullptr) {
    RANKSIM_ASSERT(!rank.has_ended);
    rank.has_ended = true;
  } else if (const auto* lost = event.as<RankLost>()) {
    rank.lost_to = lost->fault;
  } else if (event.as<RankResumed>() != nullptr) {
    rank.lost_to.reset();
  } else if (const auto* scope = event.as<ScopeEntered>()) {
    rank.scopes.emplace_back(scope->name);
  } else if (event.as<ScopeLeft>() != nullptr) {
    RANKSIM_ASSERT(!rank.scopes.empty());
    rank.scopes.pop_back();
  } else if (const auto* made = event.as<StreamMade>()) {
    streams_[{event.rank, made->stream}] = {std::string(made->name), made->group, made->site};
  } else if (const auto* held = event.as<CallHeld>()) {
    rank.holds[held->number] = {held->stream, {held->behind.begin(), held->behind.end()}};
  } else {
    record_group_event(event, rank);
  }
}

void JobState::record_job_event(const Event& event) {
  if (const auto* fired = event.as<FaultFired>()) {
    faults_.record(*fired, event.time, *options_, keys_.has_writes_under_way());
  } else if (const auto* use = event.as<PortUsed>()) {
    ports_.record(event.rank, *use, event.time);
  } else if (event.as<JobRestarted>() != nullptr) {
    ++attempt_;
    attempt_start_ = event.time;
    for (RankRecord& rank : ranks_) {
      const CallOrdinal calls_made = std::exchange(rank, {}).calls_made;
      rank.calls_made = calls_made;
    }
    groups_.clear();
    ports_.forget_troubles();
  } else {
    keys_.record(event, attempt_);
  }
}

void JobState::record_group_event(const Event& event, RankRecord& rank) {
  if (const auto* joined = event.as<GroupJoined>()) {
    const GroupLayout& layout = *joined->layout;
    RANKSIM_ASSERT(layout.members[layout.rank] == event.rank);
    if (const auto [entry, is_new] = groups_.try_emplace(layout.id); is_new) {
      entry->second.members = layout.members;
      entry->second.made_at = event.time;
      entry->second.serial = groups_made_++;
    }
    rank.groups[layout.id].group_rank = layout.rank;
  } else if (const auto* left = event.as<GroupLeft>()) {
    ++groups_.at(left->group).members_gone;
    RANKSIM_ASSERT(groups_.at(left->group).members_gone <= members(left->group).size());
  } else if (const auto* aborted = event.as<GroupAborted>()) {
    rank.groups.at(aborted->group).has_failed = true;
  } else if (const auto* regrouped = event.as<Regrouped>()) {
    rank.world = regrouped->group;
    rank.handling.reset();
    groups_.at(rank.world).name = "the regrouped world";
  } else if (const auto* labelled = event.as<GroupLabelled>()) {
    groups_.at(labelled->group).name = "group " + quote(labelled->label);
  }
}

void JobState::note_issued(int issuer, Duration time, const CallIssued& issued, Pairing* pairing) {
  RankRecord& rank = record_of(issuer);
  PendingCall call = summarise(*issued.call, issued.group);
  call.number = issued.number;
  call.issue_time = time;
  call.pairing = pairing;
  if (const std::optional<PendingCall>& last = rank.last_call)
    call.after = last->site.line == call.site.line ? last->after : last->site;
  if (call.kind == CallKind::subgroup) groups_.at(call.group).hidden_calls = 1;
  Membership& membership = rank.groups.at(call.group);
  RANKSIM_ASSERT(membership.pending.empty() || membership.pending.back().number <= call.number);
  call.is_live = !membership.has_failed;
  membership.pending.push_back(call);
  if (call.is_live)
    ++(is_point_to_point(call.kind) ? membership.transfers[{call.kind, call.peer}]
                                    : membership.collectives_issued);
  rank.last_call = call;
  rank.calls_made = std::max(rank.calls_made, issued.call->ordinal);
}

void JobState::note_start(int rank, const CallStarted& started) {
  if (auto& holds = record_of(rank).holds; !holds.empty()) holds.erase(started.number);
}

void JobState::note_finished(int finisher, const CallFinished& finished) {
  RankRecord& rank = record_of(finisher);
  Membership& membership = rank.groups.at(finished.group);
  auto& pending = membership.pending;
  RANKSIM_ASSERT(!pending.empty() && pending.front().number == finished.number);
  while (!pending.empty() && pending.front().number == finished.number) pending.pop_front();
  if (finished.failure != nullptr) {
    rank.holds.erase(finished.number);
    membership.has_failed = groups_.at(finished.group).has_failed = true;
  } else if (rank.handling && finished.number > rank.handling->second) {
    rank.handling.reset();
  }
}

bool JobState::has_any_failed() const {
  return std::ranges::any_of(groups_, [](const auto& each) { return each.second.has_failed; });
}

Duration JobState::made_at(GroupId group) const {
  return knows(group) ? groups_.at(group).made_at : attempt_start_;
}

std::string JobState::last_call_name(int rank) const {
  const RankRecord& record = this->rank(rank);
  RANKSIM_ASSERT(record.last_call.has_value());
  return knows(record.last_call->group) || record.last_call_name.empty()
             ? call_name(*record.last_call)
             : record.last_call_name;
}

PendingCall JobState::summarise(const Call& call, GroupId group) const {
  const int peer = is_point_to_point(call.kind) ? members(group)[call.peer] : no_rank;
  return {0, call.kind, group, call.sequence, call.turn, peer, call.site, {}};
}

bool JobState::is_done_with(GroupId group) const {
  const Group& record = groups_.at(group);
  if (record.has_failed || record.members_gone < record.members.size()) return false;
  const std::int64_t issued = collectives_issued(record.members[0], group);
  return std::ranges::all_of(record.members.expand(), [&](int member) {
    return collectives_issued(member, group) == issued;
  });
}

void JobState::forget(GroupId group) {
  RANKSIM_ASSERT(knows(group) && !groups_.at(group).has_failed);
  for (const int member : members(group).expand()) {
    RankRecord& rank = ranks_[static_cast<std::size_t>(member)];
    if (rank.last_call && rank.last_call->group == group)
      rank.last_call_name = call_name(*rank.last_call);
    rank.groups.erase(group);
  }
  groups_.erase(group);
}

const Membership* JobState::membership(int rank, GroupId group) const {
  const auto& groups = this->rank(rank).groups;
  const auto found = groups.find(group);
  return found == groups.end() ? nullptr : &found->second;
}

std::int64_t JobState::collectives_issued(int rank, GroupId group) const {
  const Membership* const known = membership(rank, group);
  return known == nullptr ? 0 : known->collectives_issued;
}

const std::string& JobState::group_name(GroupId group) const {
  static const std::string forgotten = "a group that is gone";
  if (!knows(group)) return forgotten;
  const Group& record = groups_.at(group);
  if (record.name.empty()) record.name = group == world_id ? "world" : name_by_members(group);
  return record.name;
}

std::string JobState::name_by_members(GroupId group) const {
  const Group& record = groups_.at(group);
  int twins_before = 0;
  for (const auto& [other, membership] : rank(record.members[0]).groups) {
    const auto twin = groups_.find(other);
    if (other == world_id || twin == groups_.end() || twin->second.serial >= record.serial)
      continue;
    twins_before += twin->second.members.blocks() == record.members.blocks() ? 1 : 0;
  }
  const std::vector<int> ranks = sorted_set(record.members.expand());
  if (twins_before == 0) return "the group of " + format_ranks(ranks);
  return fmt::format("group no. {} of {}", twins_before + 1, format_ranks(ranks));
}

std::string JobState::call_name(const PendingCall& call) const {
  const GroupId group = call.group;
  const auto purpose = knows(group) ? groups_.at(group).sets_up : std::nullopt;
  const std::string_view first = purpose ? "the connection for the first " : "";
  if (is_point_to_point(call.kind)) {
    return fmt::format("{}{} {} rank {} on {}", first, name_of(call.kind),
                       call.kind == CallKind::send ? "to" : "from", call.peer, group_name(group));
  }
  if (!purpose) return collective_name(name_of(call.kind), call.sequence, group);
  if (purpose == SetUpGroupMade::Purpose::splits)
    return fmt::format("split #{} of {}", call.sequence, group_name(group));
  return fmt::format("{}collective on {}", first, group_name(group));
}

bool JobState::is_set_up(const PendingCall& call) const {
  return call.kind == CallKind::subgroup || (knows(call.group) && groups_.at(call.group).sets_up);
}

std::string JobState::stream_name(int rank, int stream) const {
  const KnownStream& known = streams_.at({rank, stream});
  return known.name.empty() ? "the stream of " + group_name(known.group) : known.name;
}

std::string JobState::work_name(int rank, const StreamWork& work) const {
  if (!work.is_call()) return work.name;
  const auto& pending = membership(rank, work.group)->pending;
  const auto call = std::find_if(pending.rbegin(), pending.rend(),
                                 [&](const PendingCall& each) { return each.number == work.call; });
  if (call == pending.rend()) return "a call on " + group_name(work.group);
  const bool is_batch = std::next(call) != pending.rend() && std::next(call)->number == work.call;
  return is_batch ? "a batch on " + group_name(work.group) : call_name(*call);
}

Naming JobState::naming_of(GroupId group) const {
  return {group_name(group), knows(group) ? groups_.at(group).hidden_calls : 0};
}

std::string Naming::collective(std::string_view noun, std::int64_t sequence) const {
  if (sequence == hidden_calls) return "the making of " + group;
  return fmt::format("{} #{} on {}", noun, sequence - hidden_calls, group);
}

bool JobState::all_returned() const {
  return std::ranges::all_of(ranks_, &RankRecord::has_returned);
}

FindingSite JobState::site(int rank, Site site, std::string note) const {
  std::string_view separator = ", in ";
  for (const std::string& scope : this->rank(rank).scopes) {
    if (note.empty()) separator = "in ";
    note.append(std::exchange(separator, " > ")).append(quote(scope));
  }
  return finding_site(rank, site, std::move(note));
}

}  // namespace ranksim::harness
