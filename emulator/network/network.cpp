#include "emulator/network/network.hpp"

#include <cmath>

#include "core/support/assert.hpp"
#include "core/support/random_streams.hpp"
#include "core/support/text.hpp"
#include "emulator/network/listener.hpp"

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
          .ports = random_stream(seed, Subsystem::ports, rank),
          .loss = random_stream(seed, Subsystem::loss, rank)};
}

}  // namespace

Network::Network(const Options& options, std::uint64_t seed, Scheduler& scheduler,
                 detail::EventSink& events)
    : cluster_(options.cluster),
      scheduler_(&scheduler),
      events_(&events),
      style_(Style::of(options, seed)),
      hosts_(static_cast<std::size_t>((options.ranks - 1) / cluster_.ranks_per_host) + 2) {
  RANKSIM_ASSERT(options.ranks >= 1 && cluster_.ranks_per_host >= 1);
  if (style_.has_priorities) priorities_.emplace(options, seed, scheduler, events);
  nodes_.reserve(static_cast<std::size_t>(options.ranks) + 1);
  for (int rank = 0; rank < options.ranks; ++rank) {
    nodes_.push_back(make_node(rank, rank / cluster_.ranks_per_host, seed));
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

[[gnu::flatten]] Duration Network::transmit(Node& from, Node& to, std::int64_t bytes) {
  RANKSIM_ASSERT(bytes > 0);
  const bool is_local = from.host == to.host;
  Uplink& source = is_local ? from.local_uplink : host(from.host).uplink;
  Uplink& target = is_local ? to.local_uplink : host(to.host).uplink;
  // Only a meta tensor's blank makes a packet this large.
  const bool is_bulk = bytes > 2 * static_cast<std::int64_t>(packet_bytes_max);
  const auto carry = [&](Wire& wire, double bandwidth) {
    return wire.carry(now(), wire_time(bytes, bandwidth), is_bulk);
  };
  const double bandwidth = link_between(from.host, to.host).bandwidth;
  const Duration end =
      std::max(carry(source.outbound, bandwidth), carry(target.inbound, bandwidth));
  RANKSIM_ASSERT(bandwidth > 0 && end >= now());
  if (!is_local)
    longest_packet_between_hosts_ = std::max(longest_packet_between_hosts_, end - now());
  Conditions::Path* const path = conditions_.degraded_path(from.rank, to.rank, now());
  if (path == nullptr || !path->change.bandwidth) return end;
  Wire& wire = from.rank == path->ranks[0] ? path->wires.outbound : path->wires.inbound;
  // What is left of a packet when the path heals goes at once.
  return std::max(end, std::min(carry(wire, *path->change.bandwidth), path->end));
}

Duration Network::draw_arrival(Node& from, int to_host, const Node* to, Duration departure) {
  RANKSIM_ASSERT(departure >= now() || is_any_catching_up());
  Duration latency = link_between(from.host, to_host).latency;
  const Conditions::Path* const path =
      to == nullptr ? nullptr : conditions_.degraded_path(from.rank, to->rank, now());
  if (path != nullptr) {
    latency = path->change.latency.value_or(latency);
    departure = last_retransmission(*path, departure, from.loss);
  }
  return detail::after(departure, with_jitter(latency, from));
}

int Network::rank_behind(Endpoint port) {
  if (const TcpListener* const listener = host(port.host).listener_at(port.port))
    return listener->node().rank;
  return port.host == launcher_host() ? detail::no_rank : port.host * cluster_.ranks_per_host;
}

Duration Network::draw_latency(Node& from, int to_host) const {
  return with_jitter(link_between(from.host, to_host).latency, from);
}

Duration Network::with_jitter(Duration latency, Node& from) const {
  RANKSIM_ASSERT(latency >= Duration::zero());
  return detail::after(latency,
                       detail::from_nanoseconds(jitter_max(latency) * from.jitter.uniform()));
}

}  // namespace ranksim::emulator
