#include "emulator/network/network.hpp"

#include <cmath>

#include "core/rank/random_streams.hpp"
#include "core/support/text.hpp"

namespace ranksim::emulator {
namespace {

using detail::Subsystem;

constexpr std::string_view host_prefix = "host";
constexpr std::string_view launcher_name = "launcher";

Node make_node(int rank, int host, std::uint64_t seed) {
  return {.rank = rank,
          .host = host,
          .jitter = random_stream(seed, Subsystem::jitter, rank),
          .transfers = random_stream(seed, Subsystem::transfers, rank),
          .ports = random_stream(seed, Subsystem::ports, rank)};
}

}  // namespace

Network::Network(int ranks, const Cluster& cluster, std::uint64_t seed, Scheduler& scheduler,
                 detail::EventSink& events)
    : cluster_(cluster),
      scheduler_(&scheduler),
      events_(&events),
      hosts_(static_cast<std::size_t>((ranks - 1) / cluster.ranks_per_host) + 2) {
  nodes_.reserve(static_cast<std::size_t>(ranks) + 1);
  for (int rank = 0; rank < ranks; ++rank) {
    nodes_.push_back(make_node(rank, rank / cluster.ranks_per_host, seed));
  }
  nodes_.push_back(make_node(detail::no_rank, launcher_host(), seed));
}

std::string Network::host_name(int host) const {
  if (host == launcher_host()) return std::string(launcher_name);
  return std::string(host_prefix) + std::to_string(host);
}

std::optional<int> Network::resolve(std::string_view name, int from_host) const {
  if (name == "localhost" || name == "127.0.0.1" || name == "::1") return from_host;
  if (name == launcher_name) return launcher_host();
  if (!name.starts_with(host_prefix)) return std::nullopt;
  const int host = detail::parse_whole<int>(name.substr(host_prefix.size())).value_or(-1);
  if (host < 0 || host >= launcher_host()) return std::nullopt;
  return host;
}

Duration Network::transmit(Node& from, Node& to, std::int64_t bytes) {
  const bool is_local = from.host == to.host;
  Uplink& source = is_local ? from.local_uplink : host(from.host).uplink;
  Uplink& target = is_local ? to.local_uplink : host(to.host).uplink;
  const Duration packet_time = detail::from_nanoseconds(
      std::ceil(static_cast<double>(bytes) * 1e9 / link_between(from.host, to.host).bandwidth));
  // Only a meta tensor's blank makes a packet this large.
  const bool is_bulk = bytes > 2 * static_cast<std::int64_t>(packet_bytes_max);
  return std::max(source.outbound.carry(now(), packet_time, is_bulk),
                  target.inbound.carry(now(), packet_time, is_bulk));
}

Duration Network::draw_latency(Node& from, int to_host) const {
  const Duration latency = link_between(from.host, to_host).latency;
  const double jitter_max = (cluster_.jitter.share * static_cast<double>(latency.count())) +
                            static_cast<double>(cluster_.jitter.time.count());
  return detail::after(latency, detail::from_nanoseconds(jitter_max * from.jitter.uniform()));
}

}  // namespace ranksim::emulator
