#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/model/event.hpp"

namespace ranksim::harness {

struct KeyWrite {
  /// "rank 0 added 1 at 20 us".
  std::string describe() const;

  int rank;
  int attempt;
  Duration time;
  Site site;
  std::optional<std::int64_t> added;
};

struct KeyRecord {
  /// "rank 0 set it at 1 ms; ...".
  std::string history() const;

  std::string quoted_value;
  /// The last few, oldest first.
  std::vector<KeyWrite> writes;
  std::int64_t write_count = 0;
  /// The oldest write that is part of the value: the last set, or the first add to a counter.
  KeyWrite base;
  /// Whether a rank has read this value in the attempt in which another wrote it.
  bool passes_news = false;
};

/// Who has written each key of the program's stores, and who keeps reading one. Like an external
/// store it outlives restarts, and it is no larger than the stores are.
class KeyState {
 public:
  using Key = std::pair<std::uint64_t, std::string>;

  struct Polling {
    Key key;
    std::int64_t reads = 0;
  };

  /// The key as the program spelled it, in quotes.
  static std::string name_of(std::string_view key);

  /// Whether the query is on a key of the program's, and may wait for another rank.
  static bool may_block(const detail::StoreQueried& queried);

  void record(const detail::Event& event, int attempt);
  /// A wait has failed, so from now on it matters who comes to a barrier or a queue.
  void note_trouble() { has_had_trouble_ = true; }
  /// The ranks that, only after `time`, gave the key with this hash what others would wait for.
  std::vector<int> providers_after(std::size_t key, Duration time) const;

  /// Null if the key is absent.
  const KeyRecord* find(const Key& key) const;
  /// The line of the rank's last query on this key.
  Site site_of(int rank, std::string_view key) const;
  /// Null unless the rank has read one key many times in a row.
  const Polling* polling(int rank) const;

  bool has_writes_under_way() const;
  /// "the store barrier 'x' has had 4 of 5 arrivals", if that was the rank's last query.
  std::string describe_barrier(int rank) const;

 private:
  struct Client {
    /// Writes are not acknowledged, so several queries may be on their way.
    std::vector<std::pair<std::size_t, Site>> recent_sites;
    Polling polling;
    /// The hash of the key of its last set, until that has arrived.
    std::optional<std::size_t> write_under_way;
    /// Of its last barrier, until it queries again.
    std::optional<std::pair<Key, std::int64_t>> barrier;
  };

  void note_provider(const detail::Event& event, const detail::StoreQueried& queried);
  void record_use(const detail::Event& event, const detail::StoreServed& served, int attempt);

  std::map<Key, KeyRecord> keys_;
  std::map<int, Client> clients_;
  /// By a key's hash: its first writer, and those who came to it late.
  std::map<std::size_t, std::map<int, Duration>> providers_;
  bool has_had_trouble_ = false;
};

}  // namespace ranksim::harness
