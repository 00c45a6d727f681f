#include "emulator/shortcuts/gathering.hpp"

#include <algorithm>

#include "core/algorithms/assignment.hpp"
#include "core/numerics/magnitude.hpp"
#include "emulator/network/connection.hpp"
#include "emulator/shortcuts/member.hpp"

namespace ranksim::emulator {
namespace {

using detail::Call;
using detail::CallKind;

constexpr std::int64_t all_to_come = INT64_MAX;

bool spans_hosts(const detail::Members& members, int ranks_per_host) {
  for (int rank = 1; rank < members.size(); ++rank) {
    if (members[rank] / ranks_per_host != members[0] / ranks_per_host) return true;
  }
  return false;
}

bool has_an_empty_block(const Call& call) {
  return !std::ranges::all_of(call.inputs, &detail::Buffer::count) ||
         !std::ranges::all_of(call.outputs, &detail::Buffer::count);
}

}  // namespace

Gathering::Gathering(Shortcuts& shortcuts, detail::Members members)
    : shortcuts_(&shortcuts),
      members_(std::move(members)),
      shape_(members_.shape(shortcuts.network().cluster().ranks_per_host)),
      spans_hosts_(spans_hosts(members_, shortcuts.network().cluster().ranks_per_host)),
      seats_(static_cast<std::size_t>(members_.size())),
      last_by_sockets_(members_.size() == 1 ? all_to_come : 0),
      decision_(shortcuts.network().scheduler(), Callback::to<&Gathering::decide>(this)),
      clocks_(seats_.size()),
      parties_(seats_.size()) {}

void Gathering::seat(Member& member) { seat_of(member.layout().rank).member = &member; }

void Gathering::unseat(int rank, bool is_killed) {
  if (std::exchange(seat_of(rank).member, nullptr) == nullptr) return;
  seat_of(rank).was_killed = is_killed;
  seat_of(rank).left_at = shortcuts_->network().now();
  if (delivery_ && !delivery_->drop(rank)) delivery_.reset();
  give_up_meeting();
}

void Gathering::note_hang_up(int rank) {
  if (delivery_) delivery_->insure(rank);
  unseat(rank, false);
}

const Call& Gathering::call_of(int rank) {
  return seat_of(rank).member->operation()->calls.front();
}

// A tree passes its bytes three times over one link, and the links' share of the call's time must
// be so small that it matters little who waits for whom on them.
bool Gathering::is_small(const Call& call) const {
  constexpr int links_share_divisor = 32;
  constexpr std::int64_t window_enough = 1 << 20;
  const Network& network = shortcuts_->network();
  const Cluster& cluster = network.cluster();
  const auto room_on = [&](const Link& link) {
    return (cluster.call_overhead + link.latency) / links_share_divisor;
  };
  const std::int64_t payload = detail::total_count(call.widest_side()) * size_of(call.dtype);
  if (payload > window_enough) return false;
  // A part of the job shares its hosts' links with ranks that may do the same, or send far more.
  if (spans_hosts_ && members_.size() < shortcuts_->job().options->ranks) {
    const Duration room = room_on(cluster.inter_host);
    const std::int64_t of_a_host = payload * cluster.ranks_per_host;
    if (network.longest_packet_between_hosts() > room ||
        wire_time(of_a_host, cluster.inter_host.bandwidth) / 4 > room)
      return false;
  }

  const std::int64_t bytes = 3 * (payload + (4 * detail::PeerLink::header_bytes));
  const std::int64_t plans =
      call.is_split() ? std::ssize(seats_) * std::int64_t{detail::Assignment::bytes_per_rank} : 0;
  const auto fits = [&](const Link& link) {
    return wire_time(bytes, link.bandwidth) <= room_on(link) &&
           wire_time(plans, link.bandwidth) < std::chrono::seconds(1);
  };
  return cluster.socket_buffer >= std::max(bytes, std::min(plans, window_enough)) &&
         fits(cluster.intra_host) && (!spans_hosts_ || fits(cluster.inter_host));
}

bool Gathering::admits(const detail::Operation& operation) {
  const Call& call = operation.calls.front();
  if (call.sequence <= last_by_sockets_ || call.has_bad_overlap) return false;
  // With less, most meetings would be given up.
  constexpr int timeout_min_in_hops = 1000;
  const Cluster& cluster = shortcuts_->network().cluster();
  if (operation.timeout / timeout_min_in_hops < cluster.call_overhead + cluster.inter_host.latency)
    return false;

  const Terms terms(call);
  if (arrived_ > 0) return terms == terms_;
  terms_ = terms;
  const bool has_no_tensors =
      call.is_split() || call.kind == CallKind::barrier || call.kind == CallKind::subgroup;
  return (has_no_tensors || can_work_out(call)) && is_small(call);
}

void Gathering::note_by_sockets(const detail::Operation& operation) {
  for (const Call& call : operation.calls) {
    if (is_point_to_point(call.kind)) continue;
    // It may skip a transfer that a peer expects, which only the next call's packets would show.
    const std::int64_t last = call.sequence + (has_an_empty_block(call) ? 1 : 0);
    if (last <= last_by_sockets_) continue;
    last_by_sockets_ = last;
    if (arrived_ > 0) give_up_meeting();
  }
}

void Gathering::give_up_meeting() {
  last_by_sockets_ = all_to_come;
  if (arrived_ > 0) decision_.run_now();
}

void Gathering::decide() {
  const bool is_complete = arrived_ == std::ssize(seats_) && last_by_sockets_ != all_to_come;
  if (is_complete && fix_times()) {
    complete();
  } else {
    send_back();
  }
  arrived_ = 0;
  deadline_ = detail::never;
}

void Gathering::send_back() {
  for (const Seat& seat : seats_) {
    if (seat.member == nullptr || seat.member->operation() == nullptr ||
        seat.member->is_finishing())
      continue;
    last_by_sockets_ = std::max(last_by_sockets_, seat.member->operation()->calls.front().sequence);
    seat.member->turn_back();
  }
}

void Gathering::arrive(const Member& member) {
  const Call& call = member.operation()->calls.front();
  const Network& network = shortcuts_->network();
  const auto place = static_cast<std::size_t>(member.layout().rank);
  clocks_[place] = network.now() + network.cluster().call_overhead;
  parties_[place] = {call.inputs.data(), call.outputs.data()};
  if (call.is_out_of_place() && call.has_data()) {
    std::copy_n(call.inputs[0].data, call.inputs[0].count * size_of(call.dtype),
                call.outputs[0].data);
  }

  // Early enough for the sockets to have the members where they would be at the deadline.
  if (const Duration deadline = member.deadline(); deadline < deadline_) {
    RANKSIM_ASSERT(last_by_sockets_ != all_to_come);
    deadline_ = deadline;
    decision_.run_at(network.now() + ((deadline_ - network.now()) / 2));
  }
  // Not at once, since the work would take more of this rank's stack, which then stays.
  if (++arrived_ == std::ssize(seats_)) decision_.run_now();
}

void Gathering::complete() {
  const Call& call = call_of(0);
  if (call.is_split()) {
    assign_groups();
  } else if (call.has_data()) {
    move_values(call);
  }
  for (std::size_t rank = 0; rank < seats_.size(); ++rank)
    seats_[rank].member->finish_at(clocks_[rank]);
}

bool Gathering::fix_times() {
  std::shared_ptr<const Timetable> timetable = timetable_;
  std::vector<bool> is_new;
  if (!timetable || terms_ != timetable_terms_) {
    timetable = shortcuts_->almanac().timetable(detail::hash_word(terms_.hash(), shape_), [this] {
      return Timetable::of(shortcuts_->network(), members_, [this](int rank) {
        return outline(call_of(rank), seat_of(rank).member->layout(), shortcuts_->job());
      });
    });
    if (!timetable) {
      last_by_sockets_ = all_to_come;
      return false;
    }
    is_new = new_pairs_of(*timetable);
  }
  const Timetable::Connecting connecting{members_, shortcuts_->office(), is_new};
  timetable->run(clocks_, shortcuts_->random(), is_new.empty() ? nullptr : &connecting);
  if (std::ranges::max(clocks_) >= deadline_) return false;

  for (std::size_t pair = 0; pair < is_new.size(); ++pair) {
    const auto [dialler, dialled] = timetable->pairs()[pair];
    if (is_new[pair]) seat_of(dialler).dialled.push_back(dialled);
  }
  timetable_ = std::move(timetable);
  timetable_terms_ = terms_;
  return true;
}

std::vector<bool> Gathering::new_pairs_of(const Timetable& timetable) {
  std::vector<bool> is_new;
  is_new.reserve(timetable.pairs().size());
  for (const auto [dialler, dialled] : timetable.pairs()) {
    const Seat& seat = seat_of(dialler);
    is_new.push_back(std::ranges::count(seat.dialled, dialled) == 0 &&
                     !seat.member->has_socket_to(dialled));
  }
  return is_new;
}

void Gathering::move_values(const Call& call) {
  const detail::Reduction reduction(call.dtype, call.op, members_.size(),
                                    shortcuts_->job().options->numerics, call.whole_factor);
  work_out(call, reduction, parties_);
}

void Gathering::assign_groups() {
  std::vector<detail::SplitWish> wishes;
  wishes.reserve(seats_.size());
  for (int rank = 0; rank < members_.size(); ++rank)
    wishes.push_back(detail::SplitWish::of(call_of(rank)));
  detail::Assignment assignment(nullptr);
  assignment.decide(wishes, members_, shortcuts_->network().cluster().ranks_per_host);
  for (std::size_t rank = 0; rank < seats_.size(); ++rank)
    seats_[rank].member->operation()->new_group = assignment.layout_of(rank);
}

// The first member to begin a call decides for all. No later call begins before all have begun one
// that is delivered, since nobody finishes that sooner.
bool Gathering::delivers(const detail::Collective& call, bool is_undisturbed) {
  if (call.call.sequence > last_begun_) {
    last_begun_ = call.call.sequence;
    if (is_undisturbed && call.size() > 1 && call.call.has_data() && can_work_out(call.call))
      delivery_ = std::make_unique<Delivery>(call);
  }
  if (!delivery_ || !delivery_->fits(call.call)) return false;
  if (delivery_->add(call)) {
    delivery_.reset();
  } else if (!is_undisturbed) {
    delivery_->insure(call.rank());
  }
  return true;
}

std::unique_ptr<detail::RawSocket> Gathering::standing_connection(const Member& member, int peer) {
  const int rank = member.layout().rank;
  const bool dials = members_[rank] < members_[peer];
  const auto [dialler, dialled] = dials ? std::pair(rank, peer) : std::pair(peer, rank);
  if (std::ranges::count(seat_of(dialler).dialled, dialled) == 0) return nullptr;

  Network& network = shortcuts_->network();
  Node& node = network.node(members_[rank]);
  Node& other = network.node(members_[peer]);
  const auto connection = Connection::standing(network, dials ? node : other, dials ? other : node,
                                               shortcuts_->office().port_of(members_[dialled]));
  std::unique_ptr<detail::RawSocket> own = connection->open(node);
  std::unique_ptr<detail::RawSocket> theirs = connection->open(other);
  if (const Seat& seat = seat_of(peer); seat.member != nullptr) {
    seat.member->sockets().adopt(rank, std::move(theirs));
  } else {
    if (seat.was_killed) theirs->reset_on_close();
    theirs.reset();
    // A member that is catching up may be sending from before the news came.
    if (seat.left_at + network.draw_latency(other, node.host) <= network.time_at(node))
      connection->hasten_close(node);
  }
  return own;
}

}  // namespace ranksim::emulator
