#pragma once

#include <algorithm>

#include "core/support/hash.hpp"
#include "core/support/pooled_containers.hpp"
#include "harness/state/job_state.hpp"

namespace ranksim::harness {

/// Names the calls that pair: one from each member of a group, or a send and its receive.
struct CallKey {
  static CallKey of(int rank, GroupId group, const detail::Call& call, const JobState& job) {
    if (!is_point_to_point(call.kind)) return {group, call.sequence};
    const int peer = job.members(group)[call.peer];
    const bool sends = call.kind == detail::CallKind::send;
    return {group, call.turn, sends ? rank : peer, sends ? peer : rank};
  }

  struct Hash {
    std::size_t operator()(const CallKey& key) const {
      return detail::hash_fields(key.group, key.position, key.from, key.to);
    }
  };

  friend auto operator<=>(const CallKey&, const CallKey&) = default;

  bool is_transfer() const { return from != detail::no_rank; }
  int parties(const JobState& job) const { return is_transfer() ? 2 : job.members(group).size(); }

  GroupId group = 0;
  std::int64_t position = 0;
  int from = detail::no_rank;
  int to = detail::no_rank;
};

struct Issuer {
  FindingSite at(std::string note = {}) const {
    return {rank, site.file, site.line, std::move(note)};
  }

  int rank;
  Site site;
  std::string_view made_by{};
};

/// What a check keeps of the calls that pair, until the last of them has been counted.
template <class State>
class OpenCalls {
 public:
  State& operator[](const CallKey& key) {
    if (!is_recent(key)) recent_ = &*entries_.try_emplace(key).first;
    return recent_->second.state;
  }

  State* find(const CallKey& key) {
    if (is_recent(key)) return &recent_->second.state;
    const auto entry = entries_.find(key);
    if (entry == entries_.end()) return nullptr;
    recent_ = &*entry;
    return &recent_->second.state;
  }

  /// Counts one party. After the last, it calls `on_complete(state)` and forgets the state.
  template <class OnComplete>
  void count(const CallKey& key, const JobState& job, OnComplete on_complete) {
    if (find(key) == nullptr) return;
    Entry& entry = recent_->second;
    if (entry.counted++ == 0) entry.parties = key.parties(job);
    if (entry.counted < entry.parties) return;
    on_complete(entry.state);
    recent_ = nullptr;
    entries_.erase(key);
  }

  /// `visit(key, state)`, in the keys' order, for those that some party has never come to.
  template <class Visit>
  void for_each(Visit visit) {
    std::vector<Item*> items;
    items.reserve(entries_.size());
    for (Item& item : entries_) items.push_back(&item);
    std::ranges::sort(items, {}, [](const Item* item) { return item->first; });
    for (Item* const item : items) visit(item->first, item->second.state);
  }

 private:
  struct Entry {
    State state{};
    int counted = 0;
    int parties = 0;
  };
  using Item = std::pair<const CallKey, Entry>;

  bool is_recent(const CallKey& key) const { return recent_ != nullptr && recent_->first == key; }

  detail::pooled::HashMap<CallKey, Entry, CallKey::Hash> entries_;
  /// The parties of a call tend to come one after another.
  Item* recent_ = nullptr;
};

}  // namespace ranksim::harness
