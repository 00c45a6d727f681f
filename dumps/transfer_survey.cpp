#include <algorithm>
#include <ranges>

#include "dumps/survey.hpp"

// Sends and receives pair in order, but the two ends share no number. So they are counted from a
// point that both dumps hold.
namespace ranksim::dumps {
namespace {

/// One end of the traffic from one rank to another on one group.
struct ChannelEnd {
  /// The index of the first call that is unfinished.
  std::size_t front() const {
    const auto open = std::ranges::find_if_not(calls, &RecordedCall::is_finished);
    return static_cast<std::size_t>(open - calls.begin());
  }
  std::size_t count_before(const RecordedCall* call) const {
    return static_cast<std::size_t>(std::ranges::lower_bound(calls, call) - calls.begin());
  }

  int rank = 0;
  std::vector<const RecordedCall*> calls{};
  /// The index of the call that pairs with the other end's `start`.
  std::size_t start = 0;
};

struct Channel {
  /// Whether as many were sent and received as the finished calls of the other end need.
  bool adds_up() const {
    const auto has_enough = [](const ChannelEnd& end, const ChannelEnd& other) {
      return other.start <= other.front() &&
             other.front() - other.start <= end.calls.size() - end.start;
    };
    return has_enough(sender, receiver) && has_enough(receiver, sender);
  }

  const Group* group;
  ChannelEnd sender;
  ChannelEnd receiver;
};

/// Counts from the last collective that both ends have finished on some group.
bool align_at_collective(const Job& job, Channel& channel) {
  for (const std::size_t place : job.group_places[static_cast<std::size_t>(channel.sender.rank)]) {
    const Group& group = job.groups[place];
    const std::optional<int> sender = group.index_of(channel.sender.rank);
    const std::optional<int> receiver = group.index_of(channel.receiver.rank);
    if (!sender || !receiver) continue;
    for (const auto& [number, call] :
         std::views::reverse(group.lanes[static_cast<std::size_t>(*sender)])) {
      const RecordedCall* const twin =
          call_numbered(group.lanes[static_cast<std::size_t>(*receiver)], number);
      if (twin == nullptr || !twin->is_finished() || !call->is_finished()) continue;
      channel.sender.start = channel.sender.count_before(call);
      channel.receiver.start = channel.receiver.count_before(twin);
      if (channel.adds_up()) return true;
    }
  }
  return false;
}

/// Returns false if it had to assume that both ends have finished equally many.
bool align(const Job& job, Channel& channel) {
  const Dump* const sender = job.dump_of(channel.sender.rank);
  const Dump* const receiver = job.dump_of(channel.receiver.rank);
  if (sender == nullptr || receiver == nullptr) return true;
  if ((!sender->has_wrapped && !receiver->has_wrapped) || align_at_collective(job, channel))
    return true;
  channel.sender.start = channel.sender.front();
  channel.receiver.start = channel.receiver.front();
  return false;
}

bool is_in_batch(const RecordedCall& call, const Dump& dump) {
  return std::ranges::equal_range(dump.calls, call.launch, {}, &RecordedCall::launch).size() > 1;
}

/// For a meeting at which `peer` has no call.
void file_lone_transfer(const Job& job, Meeting meeting, int peer, bool is_exact, Survey& survey) {
  const auto [rank, call] = meeting.arrivals.front();
  const bool has_dump = job.dump_of(peer) != nullptr;
  if (call->is_finished()) {
    // A small send may finish in a buffer, but a receive needs its send.
    if (has_dump && is_exact && call->operation->kind == CallKind::recv) survey.stale.insert(peer);
    return;
  }
  // A batch finishes as one, so the peer may well be done with this part of it.
  if (!is_exact && is_in_batch(*call, *job.dump_of(rank))) survey.overwritten.insert(rank);
  (has_dump ? meeting.absent : meeting.unseen).push_back(peer);
  survey.open.push_back(std::move(meeting));
}

void survey_channel(const Job& job, Channel& channel, Survey& survey) {
  const ChannelEnd& sender = channel.sender;
  const ChannelEnd& receiver = channel.receiver;
  if (sender.front() == sender.calls.size() && receiver.front() == receiver.calls.size()) return;
  const bool is_exact = align(job, channel);
  for (std::size_t turn = 0;; ++turn) {
    Meeting meeting{channel.group};
    for (const ChannelEnd* const end : {&sender, &receiver}) {
      if (end->start + turn < end->calls.size())
        meeting.arrivals.push_back({end->rank, end->calls[end->start + turn]});
    }
    if (meeting.arrivals.empty()) return;
    if (meeting.arrivals.size() == 1) {
      const int peer = meeting.operation().kind == CallKind::send ? receiver.rank : sender.rank;
      file_lone_transfer(job, std::move(meeting), peer, is_exact, survey);
      continue;
    }
    std::ranges::sort(meeting.arrivals, {}, &Arrival::rank);
    const std::size_t unfinished = meeting.unfinished().size();
    if (unfinished == 2 || (unfinished == 1 && !meeting.is_agreed())) {
      survey.open.push_back(std::move(meeting));
    } else if (unfinished == 1) {
      survey.lingering.push_back(std::move(meeting));
    }
  }
}

std::optional<int> world_rank_of(int peer, const Group& group) {
  const std::vector<int>& order =
      group.recorded_order != nullptr ? *group.recorded_order : group.members;
  if (group.is_inferred || peer >= std::ssize(order)) return std::nullopt;
  return order[static_cast<std::size_t>(peer)];
}

using Channels = std::map<std::tuple<const Group*, int, int>, Channel>;

/// A transfer to oneself waits for no other rank, and so is on no channel. False if something is
/// unfinished that cannot be paired.
bool sort_into_channels(const Job& job, const Dump& dump, Channels& channels) {
  bool can_be_paired = true;
  std::set<int> launches_with_self;
  std::set<int> launches_with_others;
  for (const RecordedCall& call : dump.calls) {
    if (!call.operation->is_transfer()) continue;
    const Group& group = job.group_of(dump.rank, call);
    const std::optional<int> peer = world_rank_of(call.operation->peer, group);
    if (!call.is_finished()) {
      can_be_paired &= peer.has_value();
      (peer == dump.rank ? launches_with_self : launches_with_others).insert(call.launch);
    }
    if (!peer || *peer == dump.rank) continue;
    const bool sends = call.operation->kind == CallKind::send;
    const int from = sends ? dump.rank : *peer;
    const int to = sends ? *peer : dump.rank;
    Channel& channel =
        channels.try_emplace({&group, from, to}, Channel{&group, {from}, {to}}).first->second;
    (sends ? channel.sender : channel.receiver).calls.push_back(&call);
  }
  return can_be_paired && std::ranges::includes(launches_with_others, launches_with_self);
}

}  // namespace

void survey_transfers(const Job& job, Survey& survey) {
  Channels channels;
  for (const Dump* const dump : job.dumps) {
    if (dump != nullptr && !sort_into_channels(job, *dump, channels))
      survey.overwritten.insert(dump->rank);
  }
  for (auto& [key, channel] : channels) survey_channel(job, channel, survey);
}

}  // namespace ranksim::dumps
