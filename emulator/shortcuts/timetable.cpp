#include "emulator/shortcuts/timetable.hpp"

#include <algorithm>

#include "core/engine/peer_link.hpp"
#include "core/support/assert.hpp"
#include "core/support/huge_pages.hpp"

namespace ranksim::emulator {

/// Collects each member's steps, and then lets the members take them in any order that works.
class Timetable::Builder {
 public:
  Builder(const Network& network, const detail::Members& members)
      : cluster_(network.cluster()),
        world_ranks_(members.expand()),
        newest_pairs_(world_ranks_.size(), none),
        walkers_(world_ranks_.size()) {
    for (const bool is_local : {false, true}) {
      const Duration least = link(is_local).latency;
      table_.latencies_.at(is_local ? 1 : 0) = {
          least, static_cast<std::uint64_t>(network.jitter_max(least))};
    }
  }

  /// False once there are too many.
  bool collect(int rank, detail::Steps steps) {
    // As in a ring of a thousand ranks, or any tree.
    const std::size_t steps_max = (4U << 20U) + (32 * walkers_.size());
    walker_of(rank).next = steps_.size();
    while (const detail::Step* const step = steps.next()) {
      const bool is_wait = step->kind == Kind::await;
      steps_.push_back(is_wait ? Noted{Kind::await} : note(rank, *step));
      if (steps_.size() > steps_max) return false;
    }
    walker_of(rank).end = steps_.size();
    return true;
  }

  Timetable finish() && {
    number_transfers();
    is_sent_.resize(table_.transfers_);
    for (int rank = 0; rank < std::ssize(walkers_); ++rank) wake(rank);
    while (!awake_.empty()) {
      const int rank = awake_.back();
      awake_.pop_back();
      walker_of(rank).is_awake = false;
      while (walker_of(rank).next < walker_of(rank).end && take_round(rank)) {
      }
    }
    RANKSIM_ASSERT(
        std::ranges::all_of(walkers_, [](const Walker& each) { return each.next == each.end; }));
    return std::move(table_);
  }

 private:
  using Kind = detail::Step::Kind;
  static constexpr std::uint32_t none = UINT32_MAX;

  struct Noted {
    Kind kind;
    std::uint32_t end = 0;
    /// At first its place among those that go the same way between the pair.
    std::uint32_t transfer = 0;
    std::uint32_t wire_nanoseconds = 0;
  };

  struct End {
    std::uint32_t sends = 0;
    std::uint32_t receives = 0;
    bool is_dialling = false;
    bool has_settled = false;
  };

  struct Walker {
    std::size_t next = 0;
    std::size_t end = 0;
    bool is_awake = false;
  };

  const Link& link(bool is_local) const {
    return is_local ? cluster_.intra_host : cluster_.inter_host;
  }
  int world_rank(int rank) const { return world_ranks_[static_cast<std::size_t>(rank)]; }
  Walker& walker_of(int rank) { return walkers_[static_cast<std::size_t>(rank)]; }
  int rank_at(std::uint32_t end) const {
    const Pair& pair = table_.pairs_[end / 2];
    return end % 2 == 0 ? pair.dialler : pair.dialled;
  }
  bool is_local(std::uint32_t end) const {
    const int per_host = cluster_.ranks_per_host;
    return world_rank(rank_at(end)) / per_host == world_rank(rank_at(end ^ 1U)) / per_host;
  }

  std::uint32_t end_of(int rank, int peer) {
    const bool dials = world_rank(rank) < world_rank(peer);
    const Pair wanted = dials ? Pair{rank, peer} : Pair{peer, rank};
    std::uint32_t& newest = newest_pairs_[static_cast<std::size_t>(wanted.dialler)];
    std::uint32_t pair = newest;
    while (pair != none && table_.pairs_[pair].dialled != wanted.dialled) pair = older_pairs_[pair];
    if (pair == none) {
      pair = static_cast<std::uint32_t>(table_.pairs_.size());
      table_.pairs_.push_back(wanted);
      older_pairs_.push_back(std::exchange(newest, pair));
      ends_.resize(ends_.size() + 2);
    }
    return (2 * pair) + (dials ? 0 : 1);
  }

  Noted note(int rank, const detail::Step& step) {
    RANKSIM_ASSERT(step.lane == detail::Lane::collective && step.data == nullptr);
    const std::uint32_t end = end_of(rank, step.peer);
    if (step.kind == Kind::receive) return {step.kind, end, ends_[end].receives++};
    const Duration wire =
        wire_time(step.bytes + detail::PeerLink::header_bytes, link(is_local(end)).bandwidth);
    RANKSIM_ASSERT(wire.count() < none);
    return {step.kind, end, ends_[end].sends++, static_cast<std::uint32_t>(wire.count())};
  }

  /// Gives a send and its receive one number.
  void number_transfers() {
    detail::pooled::Vector<std::uint32_t> firsts(ends_.size());
    for (std::size_t end = 0; end < ends_.size(); ++end) {
      RANKSIM_ASSERT(ends_[end].sends == ends_[end ^ 1U].receives);
      firsts[end] = static_cast<std::uint32_t>(table_.transfers_);
      table_.transfers_ += ends_[end].sends;
    }
    for (Noted& step : steps_) {
      if (step.kind != Kind::await)
        step.transfer += firsts[step.kind == Kind::send ? step.end : step.end ^ 1U];
    }
    table_.moves_.reserve((2 * table_.transfers_) + (3 * table_.pairs_.size()));
    detail::prefer_huge_pages(table_.moves_.data(), table_.moves_.capacity() * sizeof(Move));
  }

  void wake(int rank) {
    if (!std::exchange(walker_of(rank).is_awake, true)) awake_.push_back(rank);
  }

  void add(Move::Kind kind, const Noted& step) {
    table_.moves_.push_back({kind, is_local(step.end), rank_at(step.end), step.end, step.transfer,
                             step.wire_nanoseconds});
  }

  void dial_for(const Noted& step) {
    if (step.end % 2 != 0 || std::exchange(ends_[step.end].is_dialling, true)) return;
    add(Move::Kind::dial, step);
    wake(rank_at(step.end ^ 1U));
  }

  /// Begins a transfer as far as it can. True if nothing keeps it from finishing.
  bool begin(const Noted& step) {
    const bool can_send = step.kind == Kind::send && ends_[step.end & ~1U].is_dialling;
    if (can_send && !is_sent_[step.transfer]) {
      is_sent_[step.transfer] = true;
      add(Move::Kind::send, step);
      wake(rank_at(step.end ^ 1U));
    }
    return is_sent_[step.transfer];
  }

  /// The steps up to the member's next wait. False if that wait cannot end yet.
  bool take_round(int rank) {
    Walker& walker = walker_of(rank);
    std::size_t wait = walker.next;
    for (; steps_.at(wait).kind != Kind::await; ++wait) dial_for(steps_[wait]);
    bool can_end = true;
    for (std::size_t step = walker.next; step < wait; ++step) can_end &= begin(steps_[step]);
    if (!can_end) return false;
    for (; walker.next < wait; ++walker.next) {
      const Noted& step = steps_[walker.next];
      const bool is_first = !std::exchange(ends_[step.end].has_settled, true);
      if (step.kind == Kind::receive) {
        add(Move::Kind::take, step);
      } else if (is_first) {
        add(Move::Kind::settle, step);
      }
    }
    ++walker.next;
    return true;
  }

  const Cluster& cluster_;
  std::vector<int> world_ranks_;
  Timetable table_;

  /// Each dialler's pairs form a list.
  detail::pooled::Vector<std::uint32_t> newest_pairs_;
  detail::pooled::Vector<std::uint32_t> older_pairs_;
  detail::pooled::Vector<End> ends_;

  detail::pooled::Vector<Noted> steps_;
  detail::pooled::Vector<Walker> walkers_;
  detail::pooled::Vector<int> awake_;
  std::vector<bool> is_sent_;
};

std::optional<Timetable> Timetable::of(const Network& network, const detail::Members& members,
                                       const std::function<detail::Steps(int rank)>& outline_of) {
  Builder builder(network, members);
  for (int rank = 0; rank < members.size(); ++rank) {
    if (!builder.collect(rank, outline_of(rank))) return std::nullopt;
  }
  return std::move(builder).finish();
}

// The dialler may send once its SYN is answered, and the other end once the greeting has come.
std::size_t Timetable::dial(std::span<const Move> moves, Duration time, Random& random,
                            const Connecting& connecting, std::span<Duration> connected) const {
  const int rank = moves.front().rank;
  const auto is_other = [&](const Move& move) {
    return move.kind != Move::Kind::dial || move.rank != rank;
  };
  const std::span dials(moves.begin(), std::ranges::find_if(moves, is_other));
  const auto peer_of = [&](const Move& move) {
    return connecting.members[pairs_[move.end / 2].dialled];
  };
  int lookups = 0;
  Duration last_published{};
  for (const Move& move : dials) {
    if (!connecting.is_new[move.end / 2]) continue;
    ++lookups;
    last_published = std::max(last_published, connecting.office.published(peer_of(move)));
  }

  for (const Move& move : dials) {
    if (!connecting.is_new[move.end / 2]) continue;
    const Latency& latency = latencies_[move.is_local ? 1 : 0];
    const Duration known =
        connecting.office.look_up(connecting.members[rank], peer_of(move), time,
                                  lookups > 1 ? std::optional(last_published) : std::nullopt);
    const Duration answered = known + latency.draw(random);
    connected[move.end] = answered + latency.draw(random);
    connected[move.end + 1] = connected[move.end] + latency.draw(random);
  }
  return dials.size();
}

void Timetable::run(std::span<Duration> clocks, Random& random,
                    const Connecting* connecting) const {
  detail::pooled::Vector<Duration> arrivals(transfers_);
  detail::pooled::Vector<Duration> connected(connecting == nullptr ? 0 : 2 * pairs_.size());
  for (std::size_t place = 0; place < moves_.size(); ++place) {
    const Move& move = moves_[place];
    Duration& clock = clocks[static_cast<std::size_t>(move.rank)];
    if (move.kind == Move::Kind::take) {
      clock = std::max(clock, arrivals[move.transfer]);
    } else if (move.kind == Move::Kind::send) {
      const Duration start = connecting == nullptr ? clock : std::max(clock, connected[move.end]);
      arrivals[move.transfer] =
          start + Duration(move.wire_nanoseconds) + latencies_[move.is_local ? 1 : 0].draw(random);
    } else if (connecting != nullptr && move.kind == Move::Kind::dial) {
      place += dial(std::span(moves_).subspan(place), clock, random, *connecting, connected) - 1;
    } else if (connecting != nullptr) {
      clock = std::max(clock, connected[move.end]);
    }
  }
}

}  // namespace ranksim::emulator
