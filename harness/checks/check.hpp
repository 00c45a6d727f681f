#pragma once

#include <memory>
#include <ranksim/report.hpp>
#include <vector>

#include "harness/state/moment.hpp"
#include "harness/state/rank_sets.hpp"
#include "harness/state/sides.hpp"
#include "harness/state/sites.hpp"

namespace ranksim::harness {

/// What a check has found, with what it takes to put the first cause first.
struct Verdict {
  enum class Role {
    /// It explains why other ranks then waited in vain, or got communication errors.
    cause_of_stall,
    /// Ranks waited in vain. Where a cause came before, this is merged into it.
    stall,
    /// It has no bearing on either.
    independent,
  };

  Finding finding;
  Role role = Role::independent;
  /// The index of the event at which it arose.
  std::uint64_t order = 0;
  /// Later findings of these kinds follow from it, and are merged into it.
  std::vector<std::string_view> consequences{};
  /// For a stall: the ranks that had not ended when it began; ascending.
  std::vector<int> unfinished{};
  /// For a stall: it began when a wait ran out of time.
  bool is_timeout = false;
  /// For a warning: it is an error if an output then is not finite.
  bool spoils_values = false;
  /// What the program itself said: the text of its failed check, or its exception's type and text.
  std::string program_text{};
};

/// One rule, for one attempt of a job. It sees nothing but the events, and so cannot disturb the
/// run. What it keeps may grow with the calls in flight, but not with those that have finished.
class Check {
 public:
  virtual ~Check() = default;
  /// It observes only these.
  virtual EventKinds interests() const { return EventKinds().set(); }
  /// If not, it is spared each WaitEnded that has no failure, and each such CallFinished of a call
  /// that all parties have issued.
  virtual bool minds_successes() const { return true; }
  /// If not, it is spared each CallIssued that is an echo, as `Pairing` explains, and each
  /// TensorAccessed outside a batch.
  virtual bool minds_routine() const { return true; }
  virtual void observe(const Moment&) {}
  /// `order` is the index of the next event.
  virtual void hear(const detail::Remark&, std::uint64_t /*order*/, const JobState&) {}
  /// For each pairing that is still open, just before `conclude`.
  virtual void close(Pairing&, const JobState&) {}
  virtual void conclude(const JobState&, std::vector<Verdict>&) {}
  /// The job's state is about to forget the group.
  virtual void forget(GroupId) {}
  /// Adds what it knows of the time before the first error to that error's message.
  virtual void add_evidence(Verdict&) const {}

  /// `hear` sets this to have the check asked for its interests again.
  bool changes_interests = false;
  /// Stands for it in `Pairing::spared`.
  CheckSet bit = 0;
};

}  // namespace ranksim::harness
