#pragma once

#include <memory>

#include "harness/state/call_pattern.hpp"
#include "harness/state/job_state.hpp"

namespace ranksim::harness {

/// Names the calls that pair: one from each member of a group, or a send and its receive.
struct CallKey {
  static CallKey of(int rank, const PendingCall& call);

  struct Hash {
    /// A group's id is a hash already, and the tables take the remainder by a prime.
    std::size_t operator()(const CallKey& key) const noexcept {
      constexpr std::uint64_t odd = 0x9E3779B97F4A7C15;
      const auto word = [](auto number) { return static_cast<std::uint64_t>(number); };
      return key.group + word(key.position) + (((word(key.from) * odd) + word(key.to)) * odd);
    }
  };

  friend auto operator<=>(const CallKey&, const CallKey&) = default;

  bool is_transfer() const { return from != detail::no_rank; }

  GroupId group = 0;
  std::int64_t position = 0;  ///< A collective's sequence, or a transfer's turn.
  int from = detail::no_rank;
  int to = detail::no_rank;
};

struct Issuer {
  FindingSite at(std::string note = {}) const { return finding_site(rank, site, std::move(note)); }

  int rank;
  Site site;
  std::string_view made_by{};
  /// The index of its event.
  std::uint64_t order = 0;
};

/// A bit for each of a run's checks.
using CheckSet = std::uint64_t;

/// The calls of one key, from when the first is issued until all have succeeded.
class Pairing {
 public:
  bool is_complete() const { return std::ssize(issuers) == parties; }
  /// Whether all calls so far fit one `CallPattern`.
  bool is_uniform() const { return alike == std::ssize(issuers); }
  /// Whether the last call is an *echo*: it and all before it are like the first.
  bool has_an_echo() const { return alike > 1 && is_uniform(); }

  /// What one check keeps with the pairing. It is made when first asked for.
  template <class State>
  State& slot(const void* check) {
    if (State* const state = find_slot<State>(check)) return *state;
    slots_.emplace_back(check, std::allocate_shared<State>(detail::PoolAllocator<State>()));
    return *find_slot<State>(check);
  }

  template <class State>
  State* find_slot(const void* check) const {
    for (const auto& [owner, state] : slots_) {
      if (owner == check) return static_cast<State*>(state.get());
    }
    return nullptr;
  }

  CallKey key;
  /// Of the first call.
  detail::CallKind kind{};
  int parties = 0;
  /// In the order in which they came.
  detail::pooled::Vector<Issuer> issuers;
  /// How many of them, from the first on, fit its pattern.
  int alike = 0;
  int succeeded = 0;
  /// They need hear no more of its data.
  CheckSet spared = 0;

 private:
  friend class Pairings;

  std::optional<CallPattern> pattern_;
  detail::pooled::Vector<std::pair<const void*, std::shared_ptr<void>>> slots_;
};

/// Pairs the calls of one attempt, for all checks.
class Pairings {
 public:
  /// Null for a call that sends nothing because its group has failed on its rank.
  Pairing* enter(int rank, std::uint64_t order, const detail::CallIssued& issued,
                 const JobState& job);
  /// Of a call in flight. Null if it has none.
  Pairing* of(int rank, const detail::Call& call, GroupId group, const JobState& job);
  /// Before the job's state forgets the calls.
  void leave(int rank, const detail::CallFinished& finished, const JobState& job);

  /// In the order of their keys.
  std::vector<Pairing*> open();

 private:
  static CallKey key_of(int rank, const detail::Call& call, GroupId group, const JobState& job);
  Pairing* find(const CallKey& key);
  Pairing* look_up(int rank, const detail::Call& call, GroupId group, const JobState& job);
  void close(const Pairing& pairing);
  Pairing& begin(const CallKey& key, const detail::Call& call, const JobState& job);

  detail::pooled::HashMap<CallKey, Pairing, CallKey::Hash> open_;
  /// The parties of a call tend to come one after another.
  Pairing* recent_ = nullptr;
};

}  // namespace ranksim::harness
