#pragma once

#include "harness/diagnosis/inquiry.hpp"
#include "harness/state/history.hpp"
#include "harness/state/moment.hpp"

namespace ranksim::harness {

/// The job at an origin.
struct Scene {
  Origin origin;
  WaitGraph wait_graph;
};

/// Traces errors to their origins.
///
/// By the time that one ends a rank, the evidence is gone: a timeout resets connections, and errors
/// spread from rank to rank and from group to group.
class ErrorOrigins {
 public:
  EventKinds interests() const;
  bool has_seen_trouble() const { return has_marked_; }
  void observe(const Moment& moment);
  void forget(GroupId group);

  /// Of the error that is ending the event's rank. Nothing if that is the rank's own doing.
  std::optional<Origin> origin_of(const Moment& moment, const detail::Failure& error) const;
  /// The scene at `origin`; then, for as long as a rank that it waits for is itself dealing with a
  /// failed call, or any rank has yet to learn of one, the scene at the origin of that.
  std::vector<Scene> trace(Origin origin, const JobState& job) const;
  /// Where the rank was when a call first failed on it. Null if none has.
  const FindingSite* first_failed_call(int rank) const;

 private:
  struct Troubles {
    std::optional<std::pair<Site, Origin>> last_wait;
    std::string last_wait_subject;
    /// Each line and group once, most recent last.
    std::vector<detail::FailureRaised> raised;
    std::optional<FindingSite> first_call;
    /// The group that has failed on it, until a call issued after `since` has succeeded.
    std::optional<GroupId> unrecovered;
    detail::CallNumber since = 0;
    /// The first group that has failed on it, while the program has learnt of no failure.
    std::optional<GroupId> unseen;
  };

  void note_failed_group(const Moment& moment, Origin origin);
  void note_failed_call(const Moment& moment, const detail::CallFinished& finished);
  void note_failed_wait(const Moment& moment);
  void note_abort(const Moment& moment, GroupId group, Site site);
  const Origin* unrecovered_origin(int rank) const;
  Origin first_to_give_up(const Origin& origin, const WaitGraph& wait_graph) const;

  History history_;
  /// From the first mark on, the history has to hear of every event.
  bool has_marked_ = false;
  std::map<GroupId, Origin> group_origins_;
  std::map<int, Troubles> troubles_;
};

}  // namespace ranksim::harness
