#pragma once

#include <list>
#include <map>
#include <optional>
#include <ranksim/report.hpp>
#include <string>
#include <vector>

#include "core/events/event.hpp"
#include "core/events/failure.hpp"
#include "core/group/call.hpp"
#include "core/group/members.hpp"

namespace ranksim::harness {

using detail::GroupId;

/// A call that has been issued, and has not finished.
struct PendingCall {
  detail::CallNumber number;
  detail::CallKind kind;
  std::int64_t sequence;
  int peer;  ///< A world rank, for a send or receive.
  Site site;
};

/// One rank's part in one group.
struct Membership {
  int group_rank = 0;
  std::int64_t collectives_issued = 0;
  /// The sequence number of the last collective that has reached the front of the queue.
  std::int64_t collectives_started = 0;
  std::list<PendingCall> pending;
};

struct Wait {
  detail::WaitBegan::Reason reason;
  Site site;
  Duration deadline;
  detail::CallNumber call;
  std::string what;
  bool unwinding;
};

struct RankRecord {
  bool has_ended = false;
  std::optional<detail::Failure> uncaught;
  std::optional<Wait> wait;
  std::vector<std::string> scopes;
  std::map<GroupId, Membership> groups;
};

/// The state of the job, as far as the events so far tell it. The checks share it. It forgets a
/// call once that has finished, so it does not grow with the number of calls.
class Ledger {
 public:
  explicit Ledger(int ranks) : ranks_(static_cast<std::size_t>(ranks)) {}

  void record(const detail::Event& event);
  void restore(int rank, RankRecord earlier) {
    ranks_[static_cast<std::size_t>(rank)] = std::move(earlier);
  }

  int size() const { return static_cast<int>(ranks_.size()); }
  const RankRecord& rank(int rank) const { return ranks_[static_cast<std::size_t>(rank)]; }
  bool all_returned() const;
  /// Null if the rank has not joined the group.
  const Membership* membership(int rank, GroupId group) const;
  const detail::Members& members(GroupId group) const { return groups_.at(group).members; }

  /// "world", "group 'tp'" or "the group of ranks 0-3".
  const std::string& group_name(GroupId group) const;
  /// "all_reduce #3 on world" or "send to rank 1 on world".
  std::string call_name(const PendingCall& call, GroupId group) const;
  std::string collective_name(std::string_view noun, std::int64_t sequence, GroupId group) const;
  /// `note`, with the scopes that the rank is in.
  FindingSite site(int rank, Site site, std::string note) const;

 private:
  struct Group {
    detail::Members members;
    /// The barrier that a subgroup begins with is not one of the program's calls on it.
    std::int64_t hidden_calls = 0;
    mutable std::string name;  // Made when first asked for: it takes a pass over the members.
  };

  void record_call_event(const detail::Event& event, RankRecord& rank);

  std::vector<RankRecord> ranks_;
  std::map<GroupId, Group> groups_;
};

}  // namespace ranksim::harness
