#pragma once

#include <map>

#include "harness/ledger/ledger.hpp"

namespace ranksim::harness {

/// Names the calls that pair: one from each member of a group, or a send and its receive.
struct CallKey {
  static CallKey of(int rank, GroupId group, const detail::Call& call, const Ledger& ledger) {
    if (!is_point_to_point(call.kind)) return {group, call.sequence};
    const int peer = ledger.members(group)[call.peer];
    const bool sends = call.kind == detail::CallKind::send;
    return {group, call.turn, sends ? rank : peer, sends ? peer : rank};
  }

  friend auto operator<=>(const CallKey&, const CallKey&) = default;

  bool is_transfer() const { return from != detail::no_rank; }
  int parties(const Ledger& ledger) const {
    return is_transfer() ? 2 : ledger.members(group).size();
  }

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

/// The call that the event issues, unless its group has failed on that rank: then it sends nothing.
inline const detail::CallIssued* live_call(const detail::Event& event, const Ledger& ledger) {
  const auto* issued = event.as<detail::CallIssued>();
  if (issued == nullptr || ledger.membership(event.rank, issued->group)->has_failed) return nullptr;
  return issued;
}

/// What a check keeps of the calls that pair, until the last of them has been counted.
template <class State>
class OpenCalls {
 public:
  State& operator[](const CallKey& key) { return entries_[key].state; }

  State* find(const CallKey& key) {
    const auto entry = entries_.find(key);
    return entry == entries_.end() ? nullptr : &entry->second.state;
  }

  /// Counts one party. After the last, it calls `on_complete(state)` and forgets the state.
  template <class OnComplete>
  void count(const CallKey& key, const Ledger& ledger, OnComplete on_complete) {
    const auto entry = entries_.find(key);
    if (entry == entries_.end() || ++entry->second.counted < key.parties(ledger)) return;
    on_complete(entry->second.state);
    entries_.erase(entry);
  }

  /// `visit(key, state)`, for those that some party has never come to.
  template <class Visit>
  void for_each(Visit visit) {
    for (auto& [key, entry] : entries_) visit(key, entry.state);
  }

 private:
  struct Entry {
    State state{};
    int counted = 0;
  };

  std::map<CallKey, Entry> entries_;
};

}  // namespace ranksim::harness
