#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/model/event.hpp"
#include "core/support/pooled_containers.hpp"

namespace ranksim::harness {

struct PortRecord {
  /// "port 29500 of host0".
  std::string name() const;

  int host = 0;
  int port = 0;
  /// The last rank to listen on it, and since when.
  int owner = detail::no_rank;
  Duration taken{};
  int backlog = 0;
  /// When each rank that has had it last closed it.
  detail::pooled::Map<int, Duration> released;
  /// Since it was taken. The first is kept only for a port that another rank has had.
  std::set<int> connected;
  std::set<int> turned_away;
  std::int64_t connections = 0;
};

/// A listen or a connect that did not succeed.
struct PortTrouble : detail::PortUsed {
  Duration time;
};

/// Who has had each port, and what has happened at it.
class PortState {
 public:
  void record(int rank, const detail::PortUsed& use, Duration time);

  void forget_troubles() { troubles_.clear(); }

  /// Null if nobody has listened on it.
  const PortRecord* find(int host, int port) const;
  /// The rank's last. A connect that then succeeds at that port clears it.
  std::optional<PortTrouble> trouble_of(int rank) const;

 private:
  detail::pooled::HashMap<std::int64_t, PortRecord> ports_;
  std::map<int, PortTrouble> troubles_;
};

}  // namespace ranksim::harness
