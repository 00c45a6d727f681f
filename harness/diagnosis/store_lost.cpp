#include <fmt/core.h>

#include <algorithm>

#include "core/support/text.hpp"
#include "harness/diagnosis/inquiry.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// A call needs the launcher's store for the address of a peer that it has not talked to before.
bool may_need_the_store(const WaitPoint& point, const FiredFault& outage, const Inquiry& inquiry) {
  // What was on its way to the store when it went down is lost for good.
  if (point.kind == WaitPoint::Kind::store) return outage.met_writes || outage.end >= point.since;
  return point.is_complete() && inquiry.job.options().store == StoreHost::external &&
         outage.end >= point.since;
}

}  // namespace

Explanation explain_by_lost_store(const Inquiry& inquiry) {
  const Origin& origin = inquiry.origin;
  const bool has_lost_it = origin.source == Origin::Source::store
                               ? origin.kind == ErrorKind::network
                               : origin.kind == ErrorKind::store;
  for (const FiredFault& fired : inquiry.job.faults().all()) {
    if (fired.kind() != Fault::Kind::store_down || fired.began > origin.time) continue;
    const auto needs_it = [&](const WaitPoint* each) {
      return origin.is_vain_wait() && may_need_the_store(*each, fired, inquiry);
    };
    if (!has_lost_it && std::ranges::none_of(inquiry.points, needs_it)) continue;
    Finding finding{.kind = "store_lost",
                    .message = fmt::format("the store went down at {}, and was still needed",
                                           format_duration(fired.began)),
                    .faults = {fired.fault}};
    if (fired.end <= origin.time) {
      finding.message += fmt::format(
          "\nit came back at {}, but its connections, and what was on its way there, did not",
          format_duration(fired.end));
    }
    if (origin.source == Origin::Source::call)
      finding.message += "\nranks look up a peer's address there when a call first needs that peer";
    return finding;
  }
  if (!has_lost_it) return std::nullopt;

  const bool is_rank0s = inquiry.job.options().store == StoreHost::rank0;
  const int host = origin.peer == no_rank && is_rank0s ? 0 : origin.peer;
  if (host == no_rank || !inquiry.wait_graph.has_ended(host)) return Finding{.kind = "store_lost"};
  return Finding{
      .kind = "store_lost",
      .message =
          fmt::format("rank {} ended, and its store with it, while others still used it", host),
      .culprits = {host},
      .help = "have the others add to a counter after their last use, and the host wait for that"};
}

}  // namespace ranksim::harness
