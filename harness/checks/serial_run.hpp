#pragma once

#include "harness/state/pairings.hpp"

namespace ranksim::harness {

/// The calls of a run, as they would go if each rank ran one call or batch at a time, in the order
/// in which it issued them. A call that would have finished is forgotten.
class SerialRun {
 public:
  struct Meeting;

  /// One rank's call.
  struct Part {
    int rank;
    std::int64_t batch;
    Site site{};
    std::uint64_t order = 0;
    Meeting* meeting = nullptr;
    bool has_begun = false;
  };
  using Queue = detail::pooled::List<Part>;

  /// The calls that pair.
  struct Meeting {
    CallKey key;
    detail::CallKind kind;
    int parties;
    int begun = 0;
    detail::pooled::Vector<Queue::iterator> parts{};
    detail::pooled::List<Meeting*>::iterator place_in_group{};
  };

  explicit SerialRun(int ranks) : queues_(static_cast<std::size_t>(ranks)) {}

  /// The meeting of that key takes place once that many parties have begun their parts.
  void issue(const CallKey& key, detail::CallKind kind, int parties, Part part);
  /// Takes its calls out of everyone's way.
  void drop(GroupId group);

  /// Null once it has taken place.
  const Meeting* find(const CallKey& key) const {
    const auto found = meetings_.find(key);
    return found == meetings_.end() ? nullptr : &found->second;
  }
  std::size_t backlog() const { return backlog_; }
  bool has_calls_on(GroupId group) const { return open_by_group_.contains(group); }
  /// Meetings that can never take place, since each was issued after the next by some rank, and the
  /// last after the first. Empty if there are none.
  std::vector<const Meeting*> find_cycle() const;

 private:
  Meeting& meeting_of(const CallKey& key, detail::CallKind kind, int parties);
  void begin(Part& part);
  void finish_those_ready();

  detail::pooled::HashMap<CallKey, Meeting, CallKey::Hash> meetings_;
  detail::pooled::HashMap<GroupId, detail::pooled::List<Meeting*>> open_by_group_;
  detail::pooled::Vector<Queue> queues_;
  /// The parties of a call tend to come one after another.
  Meeting* recent_ = nullptr;
  std::vector<Meeting*> ready_;
  std::size_t backlog_ = 0;
};

}  // namespace ranksim::harness
