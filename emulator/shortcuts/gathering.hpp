#pragma once

#include "emulator/shortcuts/delivery.hpp"
#include "emulator/shortcuts/shortcuts.hpp"

namespace ranksim::emulator {

class Member;

/// What the members of one group share. They *meet* here for a small collective, and when the last
/// has come it is carried out for all. If anything is amiss before then, those who have come go by
/// sockets instead, which thus decide how every failure goes. Ranks are the group's.
class Gathering {
 public:
  Gathering(Shortcuts& shortcuts, detail::Members members);

  /// Returns how many have come, with this one.
  int count_member() { return ++members_come_; }
  void seat(Member& member);
  bool is_seated(int rank) { return seat_of(rank).member != nullptr; }
  void unseat(int rank, bool is_killed);
  void note_hang_up(int rank);
  /// Sends those who wait back to their sockets, and holds no more meetings.
  void give_up_meeting();

  /// Whether a member that is undisturbed can meet the others for this call.
  bool admits(const detail::Operation& operation);
  void arrive(const Member& member);
  void note_by_sockets(const detail::Operation& operation);

  /// As `Courier::takes`.
  bool delivers(const detail::Collective& call, bool is_undisturbed);

  /// As `Bypass::standing_connection`.
  std::unique_ptr<detail::RawSocket> standing_connection(const Member& member, int peer);

 private:
  struct Seat {
    /// Null once it has left or hung up.
    Member* member = nullptr;
    bool was_killed = false;
    Duration left_at{};
    /// Those that it has dialled in meetings.
    detail::pooled::Vector<int> dialled{};
  };

  Seat& seat_of(int rank) { return seats_[static_cast<std::size_t>(rank)]; }
  const detail::Call& call_of(int rank);

  bool is_small(const detail::Call& call) const;
  void decide();
  void send_back();
  void complete();
  /// False if the call does not fit a timetable, or would outlast a deadline.
  bool fix_times();
  std::vector<bool> new_pairs_of(const Timetable& timetable);
  void move_values(const detail::Call& call);
  void assign_groups();

  Shortcuts* shortcuts_;
  detail::Members members_;
  /// Equal for groups that lie alike on their hosts.
  std::uint64_t shape_;
  bool spans_hosts_;
  int members_come_ = 0;
  detail::pooled::Vector<Seat> seats_;

  /// The collectives up to this one go by sockets.
  std::int64_t last_by_sockets_ = 0;

  // Of the meeting.
  Terms terms_;
  int arrived_ = 0;
  Duration deadline_ = detail::never;
  /// When all have come, or something is amiss, or they have waited too long.
  Task decision_;
  detail::pooled::Vector<Duration> clocks_;
  detail::pooled::Vector<detail::Party> parties_;

  /// The last that was used, all of whose pairs are connected.
  std::shared_ptr<const Timetable> timetable_;
  Terms timetable_terms_;

  /// The last collective that some member has begun by sockets.
  std::int64_t last_begun_ = 0;
  std::unique_ptr<Delivery> delivery_;
};

}  // namespace ranksim::emulator
