#include "harness/replay/stand_ins.hpp"

#include <algorithm>

#include "core/support/deadline.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using namespace std::chrono_literals;

/// It must never be slower than a real one, whatever that was.
Cluster instant_cluster(int ranks_per_host) {
  constexpr Link link{.latency = 0ns, .bandwidth = 1e24};
  return {.ranks_per_host = ranks_per_host,
          .intra_host = link,
          .inter_host = link,
          .jitter = 0.0,
          .backlog = std::numeric_limits<int>::max(),
          .start_skew = 0ns,
          .socket_buffer = std::int64_t{1} << 60U,
          .call_overhead = 0ns};
}

/// A loss is dated before the signal that causes it, so its rank may have got a little further.
Duration last_sign_of_life(const Step& strike, const Script::Attempt& attempt) {
  const Duration resumed = strike.as<step::Strike>()->resumed.value_or(never);
  Duration last = strike.time;
  const auto count = [&](std::optional<Duration> time) {
    if (time && *time < resumed) last = std::max(last, *time);
  };
  for (const Step* const each : attempt.steps_by_rank[static_cast<std::size_t>(strike.rank)]) {
    // The emulator strikes no rank that has ended.
    if (each->as<RankEnded>() != nullptr && each->time < resumed) return strike.time;
    count(each->time);
    if (const auto* issue = each->as<step::Issue>()) count(issue->finished);
    if (const auto* wait = each->as<step::Wait>()) count(wait->until);
  }
  return last;
}

Fault stand_in_for(const Step& each, const Script::Attempt& attempt, const Options& real) {
  const step::Strike& strike = *each.as<step::Strike>();
  const Fault::Kind kind = strike.fault ? real.faults[*strike.fault].kind() : Fault::Kind::crash;
  // The steps' times have the slowness in them already.
  if (kind == Fault::Kind::slow) return Fault::slow(each.rank, 1).at(each.time);
  const Duration start = last_sign_of_life(each, attempt) + 1ns;
  if (kind == Fault::Kind::crash) return Fault::crash(each.rank).at(start);
  const Fault hang = Fault::hang(each.rank).at(start);
  return strike.resumed ? hang.lasting(std::max<Duration>(*strike.resumed - start, 1ns)) : hang;
}

}  // namespace

Options stand_in_options(const Script::Attempt& attempt, const Options& real) {
  Options options{.ranks = real.ranks,
                  .timeout = no_timeout,
                  .algorithm = real.algorithm,
                  .cluster = instant_cluster(real.cluster.ranks_per_host),
                  .limits = {.time = attempt.cut == nullptr ? never : attempt.cut->time + 1ns,
                             .events = UINT64_MAX},
                  .schedule = Schedule::uniform};
  for (const Step* const strike : attempt.strikes)
    options.faults.push_back(stand_in_for(*strike, attempt, real));
  return options;
}

}  // namespace ranksim::harness
