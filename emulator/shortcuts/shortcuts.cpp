#include "emulator/shortcuts/shortcuts.hpp"

#include <algorithm>

#include "core/model/faults.hpp"
#include "core/support/random_streams.hpp"
#include "emulator/shortcuts/gathering.hpp"
#include "emulator/shortcuts/member.hpp"

namespace ranksim::emulator {
namespace {

/// Whether start-up costs nothing but the latency of its few small packets.
bool starts_smoothly(const Options& options, const Network& network) {
  constexpr std::int64_t request_bytes = 128;
  constexpr int crowd_min = 64;
  const Cluster& cluster = options.cluster;
  const Link& link = cluster.inter_host;
  const std::int64_t ranks_at_once = options.ranks / (cluster.start_skew.count() + 1);
  const auto is_quick = [&](const Link& each) {
    return network.jitter_max(each.latency) + static_cast<double>(each.latency.count()) < 1e9;
  };
  return cluster.backlog >=
             std::min<std::int64_t>(options.ranks, crowd_min + (16 * ranks_at_once)) &&
         cluster.socket_buffer >= request_bytes && is_quick(link) && is_quick(cluster.intra_host) &&
         wire_time(request_bytes, link.bandwidth) <= link.latency / 100;
}

}  // namespace

bool Shortcuts::suit(const Options& options, Network& network) {
  const Priorities* const priorities = network.priorities();
  return !options.sockets_only && !options.tuning.nudge && starts_smoothly(options, network) &&
         (priorities == nullptr || !priorities->holds_packets());
}

bool Shortcuts::suit(const Fault& fault) {
  const std::optional<Fault::Start>& start = fault.terms().start;
  // An event's number counts packets, and tells nobody in advance when it will come.
  if (start && start->kind == Fault::Start::Kind::at_event) return false;
  return detail::type_of(fault).target == detail::FaultType::Target::process ||
         fault.kind() == Fault::Kind::nan;
}

Shortcuts::Shortcuts(const detail::Job& job, Network& network, Almanac& almanac)
    : job_(&job),
      network_(&network),
      almanac_(&almanac),
      office_(network, job.options->ranks),
      random_(random_stream(job.seed, detail::Subsystem::shortcuts, job.attempt)),
      invitations_(static_cast<std::size_t>(job.options->ranks)) {}

std::unique_ptr<detail::Communicator> Shortcuts::join_world(detail::RankContext& context,
                                                            const detail::GroupLayout& world) {
  auto socket_end =
      std::allocate_shared<LazyConnector>(detail::PoolAllocator<LazyConnector>(), *this, context);
  return std::make_unique<Member>(*this, world, std::move(socket_end));
}

std::shared_ptr<Gathering> Shortcuts::gathering_of(const detail::GroupLayout& layout) {
  const auto [entry, is_new] =
      forming_.try_emplace(detail::hash_word(layout.id, layout.members.hash()));
  if (is_new) {
    entry->second =
        std::allocate_shared<Gathering>(detail::PoolAllocator<Gathering>(), *this, layout.members);
    // A rank that ends before it has joined the world has no address, so nobody hears of that.
    if (layout.id != detail::world_id) invite(layout.members, entry->first, *entry->second);
  }
  std::shared_ptr<Gathering> gathering = entry->second;
  if (gathering->count_member() == layout.size()) forming_.erase(entry);
  return gathering;
}

void Shortcuts::invite(const detail::Members& members, std::uint64_t key, Gathering& gathering) {
  for (const int rank : members.expand()) {
    auto& [keys, has_ended] = invitations_[static_cast<std::size_t>(rank)];
    if (has_ended) gathering.give_up_meeting();
    if (keys.size() == keys.capacity()) {
      std::erase_if(keys, [this](std::uint64_t each) { return !forming_.contains(each); });
      keys.reserve(2 * keys.size());
    }
    keys.push_back(key);
  }
}

void Shortcuts::note_end(int rank) {
  office_.withdraw(rank);
  Invitations& invitations = invitations_[static_cast<std::size_t>(rank)];
  invitations.has_ended = true;
  for (const std::uint64_t key : std::exchange(invitations.keys, {})) {
    if (const auto entry = forming_.find(key); entry != forming_.end())
      entry->second->give_up_meeting();
  }
}

}  // namespace ranksim::emulator
