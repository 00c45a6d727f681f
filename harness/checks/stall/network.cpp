#include <fmt/core.h>

#include <algorithm>

#include "core/support/text.hpp"
#include "harness/checks/stall/inquiry.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Obstacle = Standstill::Obstacle;
using Kind = Fault::Kind;

Finding overflowed(const PortRecord& port, const PortTrouble& trouble) {
  const std::vector<int> turned_away(port.turned_away.begin(), port.turned_away.end());
  Finding finding{
      .kind = "network",
      .message = fmt::format("the accept queue of {} overflowed: it holds {}\n"
                             "it took {}, and turned away {}: {}",
                             trouble.owner == no_rank
                                 ? port.name()
                                 : fmt::format("rank {} on {}", trouble.owner, port.name()),
                             port.backlog, count_of(port.connections, "connection"),
                             count_of(std::ssize(turned_away), "rank"), format_ranges(turned_away)),
      .help = "raise the backlog, accept sooner, or retry connects with backoff"};
  if (trouble.owner != no_rank) finding.culprits = {trouble.owner};
  return finding;
}

Finding in_use(int rank, const PortRecord* port, const PortTrouble& trouble) {
  Finding finding{
      .kind = "network",
      .message = fmt::format("rank {} cannot listen on port {} of host{}, which {} has", rank,
                             trouble.port, trouble.host,
                             trouble.owner == no_rank ? "an outgoing connection"
                                                      : fmt::format("rank {}", trouble.owner)),
      .culprits = {rank},
      .help = "listen on port 0, keep that socket open, and publish its port"};
  if (port == nullptr || port->owner != trouble.owner) return finding;
  if (const auto own = port->released.find(rank);
      own != port->released.end() && own->second <= port->taken) {
    finding.message += fmt::format(
        "\nrank {} had it, and let it go at {}; it was free for anyone until rank {} took it at {}",
        rank, format_duration(own->second), port->owner, format_duration(port->taken));
  }
  if (!port->connected.empty()) {
    const std::vector<int> visitors(port->connected.begin(), port->connected.end());
    finding.message += fmt::format("\n{} then connected to it, and reached rank {}",
                                   format_ranks(visitors), port->owner);
  }
  return finding;
}

Finding refused(int rank, const PortRecord* port, const PortTrouble& trouble) {
  Finding finding{
      .kind = "network",
      .message = fmt::format("rank {} connected to port {} of host{}, where nobody listened", rank,
                             trouble.port, trouble.host),
      .culprits = {rank},
      .help = "check where the address came from, and retry with backoff"};
  if (port == nullptr) return finding;
  if (port->taken > trouble.time) {
    finding.message += fmt::format("\nrank {} began to listen there only at {}", port->owner,
                                   format_duration(port->taken));
  } else if (const auto closed = port->released.find(port->owner); closed != port->released.end()) {
    finding.message +=
        fmt::format("\nrank {} had closed it at {}", port->owner, format_duration(closed->second));
  }
  return finding;
}

/// Whether the fault has been in the way of these ranks.
bool hinders(const FiredFault& fired, const Obstacle& obstacle, const Origin& origin) {
  const std::size_t parties_hit =
      fired.ranks.size() - without(fired.ranks, obstacle.parties).size();
  if (fired.began > origin.time || parties_hit == 0) return false;
  // A reset connection stays dead.
  if (fired.kind() == Kind::reset) return parties_hit == 2 && obstacle.is_call();
  if (fired.end < obstacle.since) return false;
  return fired.kind() == Kind::partition || (fired.kind() == Kind::link && parties_hit == 2);
}

/// A key may have been set by a rank whose word no longer gets out.
bool silences(const FiredFault& fired, const Obstacle& obstacle, const Origin& origin) {
  return obstacle.is_open_ended() && fired.kind() == Kind::partition &&
         fired.began <= origin.time && fired.end >= origin.time;
}

Finding blame(const FiredFault& fired, std::string_view effect) {
  const std::string ranks = format_ranks(fired.ranks);
  const std::string what =
      fired.kind() == Kind::partition
          ? fmt::format("{} {} cut off{}", ranks, fired.ranks.size() == 1 ? "was" : "were",
                        fired.fault.terms().one_way ? " one way" : "")
          : fmt::format("the {} between ranks {} and {} {}",
                        fired.kind() == Kind::reset ? "connection" : "link", fired.ranks[0],
                        fired.ranks[1], fired.kind() == Kind::reset ? "was reset" : "turned bad");
  return {.kind = "network",
          .message = fmt::format("{} at {}{}", what, format_duration(fired.began), effect),
          .culprits = fired.ranks,
          .faults = {fired.fault}};
}

}  // namespace

Explanation explain_by_port(const Inquiry& inquiry) {
  const Origin& origin = inquiry.origin;
  if (!origin.port_trouble) return std::nullopt;
  const PortTrouble& trouble = *origin.port_trouble;
  const PortRecord* const port = inquiry.ledger.ports().find(trouble.host, trouble.port);
  if (trouble.what == PortUsed::What::overflowed) return overflowed(*port, trouble);
  if (trouble.what == PortUsed::What::in_use) return in_use(origin.rank, port, trouble);
  if (origin.source == Origin::Source::socket) return refused(origin.rank, port, trouble);
  return std::nullopt;
}

Explanation explain_by_network_fault(const Inquiry& inquiry) {
  const Origin& origin = inquiry.origin;
  for (const FiredFault& fired : inquiry.ledger.faults().all()) {
    if (fired.kind() == Kind::reset && fired.began <= origin.time && !origin.is_vain_wait() &&
        fired.hits(origin.rank) && fired.hits(origin.peer)) {
      return blame(fired, "");
    }
  }
  for (const Obstacle* const obstacle : inquiry.obstacles) {
    // Only a connect to the store that gave up has waited, though it is no timeout.
    if (!origin.is_vain_wait() && (obstacle->is_call() || origin.peer != no_rank)) continue;
    if (obstacle->is_call() && !obstacle->is_complete()) continue;
    for (const FiredFault& fired : inquiry.ledger.faults().all()) {
      if (hinders(fired, *obstacle, origin) ||
          (origin.is_vain_wait() && silences(fired, *obstacle, origin))) {
        return blame(fired, fmt::format(", and {} in vain", obstacle->describe(obstacle->waiters)));
      }
    }
  }
  return std::nullopt;
}

}  // namespace ranksim::harness
