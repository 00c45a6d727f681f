#pragma once

#include <map>
#include <optional>
#include <ranksim/report.hpp>
#include <set>
#include <string>
#include <vector>

#include "core/model/call.hpp"
#include "core/model/event.hpp"
#include "core/model/failure.hpp"
#include "core/model/group_layout.hpp"
#include "core/model/members.hpp"
#include "core/model/remark.hpp"
#include "core/support/pooled_containers.hpp"
#include "harness/state/fault_state.hpp"
#include "harness/state/key_state.hpp"
#include "harness/state/port_state.hpp"
#include "harness/state/sites.hpp"

namespace ranksim::harness {

using detail::GroupId;

class Pairing;

/// A call that has been issued, and has not finished.
struct PendingCall {
  detail::CallNumber number;
  detail::CallKind kind;
  GroupId group;
  std::int64_t sequence;
  std::int64_t turn;
  int peer;  ///< A world rank, for a send or receive.
  Site site;
  Duration issue_time;
  /// The last other line from which its rank had issued a call.
  Site after{};
  /// Otherwise its group had failed on its rank, so it sends nothing, and pairs with no other.
  bool is_live = true;
  /// Of a live call, for `Pairings` alone. A copy's may dangle.
  Pairing* pairing = nullptr;
};

/// One rank's part in one group.
struct Membership {
  std::int64_t transfers_issued(detail::CallKind kind, int peer) const {
    const auto found = transfers.find({kind, peer});
    return found == transfers.end() ? 0 : found->second;
  }

  int group_rank = 0;
  std::int64_t collectives_issued = 0;
  /// How many it has issued: by send or recv, and the peer's world rank.
  std::map<std::pair<detail::CallKind, int>, std::int64_t> transfers;
  detail::pooled::List<PendingCall> pending;
  /// A call has failed, or the rank has aborted. Its later calls send nothing, and pair with none.
  bool has_failed = false;
  /// Its first call was a batch of sends and receives, which had to make the communicator.
  bool has_begun_with_transfers = false;
};

struct Wait {
  bool is_for_a_call() const {
    return reason == detail::WaitBegan::Reason::call || reason == detail::WaitBegan::Reason::poll;
  }

  detail::WaitBegan::Reason reason;
  Site site;
  Duration since;
  Duration deadline;
  detail::CallNumber call;
  std::string what;
  int peer;
  bool unwinding;
  /// Calls whose end would end the wait, as that of `call` would.
  std::vector<detail::CallNumber> others{};
};

/// What keeps a call from starting, other than the calls ahead of it on its group.
struct StreamHold {
  int stream;
  /// Once these have finished, only kernels do.
  std::vector<detail::CallNumber> behind;
};

struct RankRecord {
  bool has_returned() const { return has_ended && !uncaught; }

  bool has_ended = false;
  std::optional<detail::Failure> uncaught;
  bool has_skipped = false;
  std::optional<Wait> wait;
  /// Hashes of the program's keys that it has asked the store for since its last wait ended.
  std::vector<std::size_t> keys_asked;
  std::vector<std::string> scopes;
  detail::pooled::Map<GroupId, Membership> groups;
  detail::pooled::Map<detail::CallNumber, StreamHold> holds;
  GroupId world = detail::world_id;
  std::optional<PendingCall> last_call;
  /// That call's name, once its group has been forgotten.
  std::string last_call_name;
  /// The most in any attempt.
  detail::CallOrdinal calls_made = 0;
  /// The group whose error has reached the program, until a call issued since has succeeded.
  std::optional<std::pair<GroupId, detail::CallNumber>> handling;
  /// The number of the fault that has stopped it.
  std::optional<std::size_t> lost_to;
};

/// What to try, in the terms of each language that programs come in.
struct Advice {
  std::string_view cpp{};
  std::string_view python = cpp;
  std::string_view cuda = cpp;
};

inline constexpr std::string_view resume_advice = "allow restarts, and resume from a checkpoint";

/// How reports speak of a group and its collectives.
struct Naming {
  std::string collective(std::string_view noun, std::int64_t sequence) const;

  std::string group;
  std::int64_t hidden_calls = 0;
};

/// The state of the job, as far as the events so far tell it. The checks share it. It forgets a
/// call once that has finished, and a group once all have left it, so it does not grow with the
/// run.
class JobState {
 public:
  /// `options` must outlive it.
  explicit JobState(const Options& options)
      : options_(&options), ranks_(static_cast<std::size_t>(options.ranks)) {}

  /// For any kind of event but those below.
  void record(const detail::Event& event);
  void note_issued(int issuer, Duration time, const detail::CallIssued& issued, Pairing* pairing);
  void note_start(int rank, const detail::CallStarted& started);
  void note_finished(int finisher, const detail::CallFinished& finished);
  void note_wait(int rank, Duration time, const detail::WaitBegan& wait);
  void note_end_of_wait(int rank, const detail::WaitEnded& ended);

  void hear(const detail::Remark& remark);
  void restore(int rank, RankRecord earlier) {
    ranks_[static_cast<std::size_t>(rank)] = std::move(earlier);
  }

  /// Whether all members have let go of the group, and nothing went wrong on it.
  bool is_done_with(GroupId group) const;
  void forget(GroupId group);

  const Options& options() const { return *options_; }
  int attempt() const { return attempt_; }
  Duration attempt_start() const { return attempt_start_; }
  const FaultState& faults() const { return faults_; }
  const KeyState& keys() const { return keys_; }
  const PortState& ports() const { return ports_; }
  bool knows(GroupId group) const { return groups_.contains(group); }
  bool has_failed(GroupId group) const { return groups_.at(group).has_failed; }
  bool has_any_failed() const;
  /// When its first member joined it; for a group that is not known, when the attempt began.
  Duration made_at(GroupId group) const;
  /// The rank must have made one.
  std::string last_call_name(int rank) const;
  /// Without its number and time.
  PendingCall summarise(const detail::Call& call, GroupId group) const;
  int size() const { return static_cast<int>(ranks_.size()); }
  const RankRecord& rank(int rank) const { return ranks_[static_cast<std::size_t>(rank)]; }
  bool all_returned() const;
  bool has_any_skipped() const { return has_any_skipped_; }
  /// Null if the rank has not joined the group.
  const Membership* membership(int rank, GroupId group) const;
  std::int64_t collectives_issued(int rank, GroupId group) const;
  const detail::Members& members(GroupId group) const { return groups_.at(group).members; }

  /// Whether the program has said that it means this kind of finding, for that tensor or file.
  bool allows(std::string_view kind, const std::string& subject = "") const;
  /// In the language of the job's programs.
  std::string words(Advice advice) const {
    return std::string(
        std::array{advice.cpp, advice.python, advice.cuda}.at(static_cast<std::size_t>(language_)));
  }
  detail::Language language() const { return language_; }
  /// "world", "group 'tp'" or "the group of ranks 0-3".
  const std::string& group_name(GroupId group) const;
  /// "all_reduce #3 on world" or "send to rank 1 on world".
  std::string call_name(const PendingCall& call) const;
  std::string call_name(const detail::Call& call, GroupId group) const {
    return call_name(summarise(call, group));
  }
  /// Whether the call makes or connects a communicator, which a library does unasked.
  bool is_set_up(const PendingCall& call) const;
  /// "the default stream" or "the stream of world".
  std::string stream_name(int rank, int stream) const;
  /// Where the program made it.
  Site stream_site(int rank, int stream) const { return streams_.at({rank, stream}).site; }
  /// A kernel's name, or that of a call which is being issued.
  std::string work_name(int rank, const detail::StreamWork& work) const;
  Naming naming_of(GroupId group) const;
  std::string collective_name(std::string_view noun, std::int64_t sequence, GroupId group) const {
    return naming_of(group).collective(noun, sequence);
  }
  /// `note`, with the scopes that the rank is in.
  FindingSite site(int rank, Site site, std::string note) const;

 private:
  struct Group {
    detail::Members members;
    /// The barrier that a subgroup begins with is not one of the program's calls on it.
    std::int64_t hidden_calls = 0;
    Duration made_at{};
    std::int64_t serial = 0;
    int members_gone = 0;
    bool has_failed = false;
    std::optional<detail::SetUpGroupMade::Purpose> sets_up;
    mutable std::string name;  // Made when first asked for: it takes a pass over the members.
  };

  struct KnownStream {
    std::string name;
    GroupId group;
    Site site;
  };

  std::string name_by_members(GroupId group) const;
  RankRecord& record_of(int rank) { return ranks_[static_cast<std::size_t>(rank)]; }
  void record_job_event(const detail::Event& event);
  void record_rank_event(const detail::Event& event, RankRecord& rank);
  void record_group_event(const detail::Event& event, RankRecord& rank);

  const Options* options_;
  int attempt_ = 0;
  bool has_any_skipped_ = false;
  detail::Language language_ = detail::Language::cpp;
  Duration attempt_start_{};
  std::int64_t groups_made_ = 0;
  detail::pooled::Vector<RankRecord> ranks_;
  detail::pooled::HashMap<GroupId, Group> groups_;
  std::map<std::pair<int, int>, KnownStream> streams_;
  /// Kinds and patterns.
  std::set<std::pair<std::string, std::string>> allowed_;
  FaultState faults_;
  KeyState keys_;
  PortState ports_;
};

}  // namespace ranksim::harness
