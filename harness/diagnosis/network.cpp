#include <fmt/core.h>

#include <algorithm>

#include "core/support/deadline.hpp"
#include "core/support/text.hpp"
#include "harness/diagnosis/inquiry.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

Finding overflowed(const PortRecord& port, const PortTrouble& trouble) {
  Finding finding{
      .kind = "network",
      .message = fmt::format("the accept queue of {} overflowed: it holds {}\n"
                             "it took {}, and turned away {}",
                             trouble.owner == no_rank
                                 ? port.name()
                                 : fmt::format("rank {} on {}", trouble.owner, port.name()),
                             port.backlog, count_of(port.connections, "connection"),
                             count_of(std::ssize(port.turned_away), "rank")),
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

/// Of the faults that have been in the way, the likeliest cause is the one with the most.
enum class Weight { none, slows, reset, cut };

bool cuts_ranks_off(const FiredFault& fired) {
  return fired.type().target == FaultType::Target::network && !fired.type().is_between_two();
}

Weight weight_of(const FiredFault& fired, const WaitPoint& point, const Origin& origin) {
  if (!fired.overlaps(point.since, origin.time)) return Weight::none;
  const std::size_t parties_hit = fired.hits_among(point.parties);
  if (cuts_ranks_off(fired)) {
    // A key may have been set by a rank whose word no longer gets out.
    const bool silences =
        point.is_open_ended() && origin.is_vain_wait() && fired.end >= origin.time;
    return parties_hit > 0 || silences ? Weight::cut : Weight::none;
  }
  if (parties_hit < 2) return Weight::none;
  if (fired.kind() == Fault::Kind::reset) return Weight::reset;
  if (fired.type().target != FaultType::Target::network) return Weight::none;
  return fired.fault.terms().link.loss == 1 ? Weight::cut : Weight::slows;
}

Finding blame(const FiredFault& fired, const JobState& job, std::string_view effect) {
  const bool is_reset = fired.kind() == Fault::Kind::reset;
  const std::string ranks = format_ranks(fired.ranks);
  const std::string what =
      cuts_ranks_off(fired)
          ? fmt::format("{} {} cut off{}", ranks, fired.ranks.size() == 1 ? "was" : "were",
                        fired.fault.terms().one_way ? " one way" : "")
          : fmt::format("the {} between ranks {} and {} {}", is_reset ? "connection" : "link",
                        fired.ranks[0], fired.ranks[1], is_reset ? "was reset" : "turned bad");
  return {.kind = "network",
          .message = fmt::format("{} at {}{}", what, format_duration(fired.began), effect),
          .culprits = fired.ranks,
          .faults = {fired.fault},
          .help = is_reset ? job.words({"catch CommError and call regroup(), or allow restarts",
                                        resume_advice})
                           : ""};
}

}  // namespace

Explanation explain_by_port(const Inquiry& inquiry) {
  const Origin& origin = inquiry.origin;
  if (!origin.port_trouble) return std::nullopt;
  const PortTrouble& trouble = *origin.port_trouble;
  const PortRecord* const port = inquiry.job.ports().find(trouble.host, trouble.port);
  if (trouble.what == PortUsed::What::overflowed) return overflowed(*port, trouble);
  if (trouble.what == PortUsed::What::in_use) return in_use(origin.rank, port, trouble);
  if (origin.source == Origin::Source::socket) return refused(origin.rank, port, trouble);
  return std::nullopt;
}

// A store's client dials again and again, so it is still waiting when others give up.
Explanation explain_by_deaf_port(const Inquiry& inquiry) {
  const WaitGraph& wait_graph = inquiry.wait_graph;
  const PortState& ports = inquiry.job.ports();
  if (!wait_graph.all_in(WaitGraph::State::busy).empty()) return std::nullopt;
  Explanation finding;
  for (const int rank : wait_graph.all_in(WaitGraph::State::blocked)) {
    const WaitPoint& wait = wait_graph.points[wait_graph.waits_of(rank)[0]];
    const std::optional<PortTrouble> trouble = ports.trouble_of(rank);
    if (wait.kind != WaitPoint::Kind::store || !trouble || trouble->time < wait.since ||
        trouble->what != PortUsed::What::refused ||
        ports.find(trouble->host, trouble->port) != nullptr) {
      continue;
    }
    if (finding) {
      finding->culprits.push_back(rank);
    } else {
      finding = refused(rank, nullptr, *trouble);
    }
  }
  return finding;
}

Explanation explain_by_network_fault(const Inquiry& inquiry) {
  const Origin& origin = inquiry.origin;
  const std::vector<FiredFault>& faults = inquiry.job.faults().all();
  // A connection that has been reset stays dead, however long it is until its next use.
  const auto reset = std::find_if(faults.rbegin(), faults.rend(), [&](const FiredFault& fired) {
    return fired.kind() == Fault::Kind::reset && fired.hits(origin.rank) &&
           fired.hits(origin.peer) &&
           fired.overlaps(inquiry.job.made_at(origin.group), origin.time);
  });
  if (reset != faults.rend() && !origin.is_vain_wait()) return blame(*reset, inquiry.job, "");
  Explanation finding;
  // Of the other errors, only a connect that gave up on a live store has waited.
  const bool has_waited =
      origin.is_vain_wait() || (origin.source == Origin::Source::store && origin.peer != no_rank &&
                                !inquiry.wait_graph.has_ended(origin.peer));
  std::pair best(has_waited ? Weight::none : Weight::reset, never);
  for (const WaitPoint* const point : inquiry.points) {
    if (point->is_call() && (!point->is_complete() || !origin.is_vain_wait())) continue;
    for (const FiredFault& fired : faults) {
      const std::pair merit(weight_of(fired, *point, origin), std::min(fired.end, origin.time));
      if (merit <= best || (!origin.is_vain_wait() && fired.end < origin.time)) continue;
      best = merit;
      finding = blame(fired, inquiry.job, ", while " + point->describe());
    }
  }
  return finding;
}

}  // namespace ranksim::harness
