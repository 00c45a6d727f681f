#pragma once

#include <array>
#include <ranksim/fault.hpp>
#include <ranksim/random.hpp>
#include <vector>

#include "emulator/network/host.hpp"

namespace ranksim::emulator {

/// What faults have done to the network. Each condition lasts until a time that is known when it
/// begins. Ranks may be `no_rank`, for the launcher.
class Conditions {
 public:
  /// The path between two ranks, while it is worse than their links.
  struct Path {
    std::array<int, 2> ranks;
    LinkFault change;
    Duration end;
    Uplink wires{};
  };

  /// `ranks` are ascending.
  void cut(std::vector<int> ranks, bool one_way, Duration end);
  void degrade(int rank, int other, const LinkFault& change, Duration end);
  void close(Endpoint port, Duration end) { closed_.push_back({port, end}); }
  void forget_healed(Duration now);

  bool has_cuts() const { return !cuts_.empty(); }
  /// When a packet from one rank can next reach another: `now`, unless they are cut off.
  Duration next_passage(int from, int to, Duration now) const;
  /// Null if the path is healthy.
  Path* degraded_path(int from, int to, Duration now) {
    return paths_.empty() ? nullptr : find_path(from, to, now);
  }
  bool is_closed(Endpoint port, Duration now) const;

 private:
  struct Cut {
    bool separates(int from, int to) const;

    std::vector<int> ranks;
    bool one_way;
    /// Set where the cut is only between `ranks` and this rank.
    std::optional<int> other;
    Duration end;
  };

  struct ClosedPort {
    Endpoint port;
    Duration end;
  };

  Path* find_path(int from, int to, Duration now);

  std::vector<Cut> cuts_;
  std::vector<Path> paths_;
  std::vector<ClosedPort> closed_;
};

/// When a packet that leaves at `departure` is sent for the last time. TCP sends a lost one again
/// after a timeout, which doubles with each loss.
Duration last_retransmission(const Conditions::Path& path, Duration departure, Random& random);

}  // namespace ranksim::emulator
