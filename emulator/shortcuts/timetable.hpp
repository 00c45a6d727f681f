#pragma once

#include <functional>
#include <optional>
#include <span>

#include "core/algorithms/steps.hpp"
#include "core/model/members.hpp"
#include "emulator/shortcuts/address_office.hpp"

namespace ranksim::emulator {

/// The transfers of one small call, in an order in which each comes after all that it waits for.
/// One pass over them gives the time at which each member finishes. Transfers this small do not
/// hold each other up on a link.
///
/// It serves every group whose members lie alike on their hosts. Ranks are the group's.
class Timetable {
 public:
  /// Two members that exchange transfers.
  struct Pair {
    int dialler;
    int dialled;
  };

  /// Nothing if the call has too many transfers to keep.
  static std::optional<Timetable> of(const Network& network, const detail::Members& members,
                                     const std::function<detail::Steps(int rank)>& outline_of);

  std::span<const Pair> pairs() const { return pairs_; }
  std::size_t size() const { return moves_.size(); }

  /// What the members need to connect, where some pairs have no connection yet.
  struct Connecting {
    const detail::Members& members;
    AddressOffice& office;
    /// By the places of the pairs.
    const std::vector<bool>& is_new;
  };

  /// Turns the times at which the members begin to send into those at which they finish.
  /// `connecting` may be null.
  void run(std::span<Duration> clocks, Random& random, const Connecting* connecting) const;

 private:
  class Builder;

  struct Move {
    enum class Kind : std::uint8_t {
      dial,
      send,
      /// The member's wait ends no sooner than this transfer arrives.
      take,
      /// Nor sooner than its end of the pair is connected.
      settle
    };

    Kind kind;
    bool is_local;
    int rank;
    /// Twice the place of its pair, and one more for the end that was dialled.
    std::uint32_t end;
    std::uint32_t transfer;
    std::uint32_t wire_nanoseconds;
  };

  /// The least that a packet takes, and the most that jitter adds.
  struct Latency {
    Duration draw(Random& random) const {
      return least + Duration(static_cast<Duration::rep>(random.below(jitter)));
    }

    Duration least;
    std::uint64_t jitter;
  };

  /// For the dials with which `moves` begin, all of one member. Returns how many those are.
  std::size_t dial(std::span<const Move> moves, Duration time, Random& random,
                   const Connecting& connecting, std::span<Duration> connected) const;

  // Not from the pool, since it may outlive its run.
  std::vector<Pair> pairs_;
  std::vector<Move> moves_;
  std::size_t transfers_ = 0;
  /// Between hosts, and within one.
  std::array<Latency, 2> latencies_{};
};

}  // namespace ranksim::emulator
