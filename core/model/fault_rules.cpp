#include <algorithm>
#include <cmath>

#include "core/model/faults.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::detail {
namespace {

template <class Actual>
void require(bool holds, const Fault& fault, std::string_view expected, const Actual& actual) {
  if (!holds) reject({}, "{}: expected {}, got {}", name_of(fault.kind()), expected, actual);
}

void validate_link(const Fault& fault) {
  const auto& [latency, bandwidth, loss] = fault.terms().link;
  require(latency || bandwidth || loss != 0, fault, "a latency, a bandwidth or a loss", "none");
  if (latency) {
    require(*latency >= Duration::zero(), fault, "a latency of 0 or more",
            format_duration(*latency));
  }
  if (bandwidth) require(*bandwidth > 0, fault, "a bandwidth above 0", *bandwidth);
  require(loss >= 0 && loss <= 1, fault, "a loss from 0 to 1", loss);
}

void validate_random(const Fault& fault, const Options& options) {
  const Fault::Terms& terms = fault.terms();
  require(terms.count >= 1 && terms.count <= random_faults_max, fault,
          fmt::format("a count from 1 to {}", random_faults_max), terms.count);
  for (const Fault::Kind kind : terms.kinds) {
    require(kind != Fault::Kind::random, fault, "kinds other than itself", "random");
    require(!type_of(kind).is_between_two() || options.ranks > 1, fault,
            fmt::format("2 ranks or more for the kind {}", name_of(kind)), options.ranks);
    require(type_of(kind).can_heal || !terms.duration, fault, "kinds that can heal, since it lasts",
            name_of(kind));
  }
}

void validate_timing(const Fault& fault) {
  const Fault::Terms& terms = fault.terms();
  if (const auto& start = terms.start; start && start->kind == Fault::Start::Kind::at) {
    require(start->value >= 0, fault, "a time of 0 or more",
            format_duration(Duration(start->value)));
  } else if (start) {
    require(start->value >= 1, fault, "1 or more, since calls and events count from 1",
            start->value);
  }
  if (!terms.duration) return;
  require(*terms.duration > Duration::zero(), fault, "a duration above 0",
          format_duration(*terms.duration));
  if (!type_of(fault).can_heal) {
    reject({}, "{}: a dead process cannot heal; a hang can, and 'restarts' starts the job again",
           name_of(terms.kind));
  }
}

}  // namespace

void validate_ranks(const Fault& fault, const Options& options) {
  const Fault::Terms& terms = fault.terms();
  const FaultType& type = type_of(fault);
  const int count = type.is_between_two() ? 2 : type.takes(FaultKey::rank) ? 1 : 0;
  require(type.takes(FaultKey::ranks) || std::ssize(terms.ranks) == count, fault,
          count_of(count, "rank"), terms.ranks.size());
  for (const int rank : terms.ranks) {
    require(rank >= 0 && rank < options.ranks, fault,
            fmt::format("a rank from 0 to {}", options.ranks - 1), rank);
  }
  if (const auto twice = std::ranges::adjacent_find(terms.ranks); twice != terms.ranks.end())
    require(false, fault, "different ranks", fmt::format("rank {} twice", *twice));
  if (type.takes(FaultKey::ranks)) require(!terms.ranks.empty(), fault, "1 rank or more", "none");
  const int last_host = (options.ranks - 1) / options.cluster.ranks_per_host;
  require(terms.host >= 0 && terms.host <= last_host, fault,
          fmt::format("a host from 0 to {}, at {} each", last_host,
                      count_of(options.cluster.ranks_per_host, "rank")),
          terms.host);
}

void validate(const Fault& fault, const Options& options) {
  validate_ranks(fault, options);
  validate_timing(fault);
  const double factor = fault.terms().factor;
  require(factor >= 1 && std::isfinite(factor), fault, "a finite factor of 1 or more", factor);
  if (type_of(fault).takes(FaultKey::loss)) validate_link(fault);
  if (fault.kind() == Fault::Kind::random) {
    validate_random(fault, options);
  } else {
    require(fault.terms().count == 0, fault, "no count", fault.terms().count);
  }
}

std::vector<int> ranks_hit_by(const Fault& fault, const Options& options) {
  std::vector<int> ranks = fault.terms().ranks;
  if (type_of(fault).takes(FaultKey::host)) {
    const int width = options.cluster.ranks_per_host;
    for (int rank = fault.terms().host * width; rank < options.ranks && std::ssize(ranks) < width;)
      ranks.push_back(rank++);
  }
  std::ranges::sort(ranks);
  return ranks;
}

}  // namespace ranksim::detail
