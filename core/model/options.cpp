#include "core/model/options.hpp"

#include <cmath>

#include "core/model/fault_rules.hpp"
#include "core/model/option_names.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim {

std::string_view name_of(Backend backend) {
  return detail::names_of_all<Backend>.at(static_cast<std::size_t>(backend));
}

namespace detail {
namespace {

template <class Value>
void require(bool holds, std::string_view field, std::string_view rule, const Value& value) {
  if (holds) return;
  if constexpr (std::is_same_v<Value, Duration>) {
    reject({}, "options: expected {} to be {}, got {}", field, rule, format_duration(value));
  } else {
    reject({}, "options: expected {} to be {}, got {}", field, rule, value);
  }
}

template <class Value>
void require_positive(std::string_view field, Value value) {
  require(value > Value{}, field, "above 0", value);
}

template <class Value>
void require_not_negative(std::string_view field, Value value) {
  require(value >= Value{}, field, "0 or more", value);
}

template <class Value>
void require_between(std::string_view field, Value value, Value low, Value high) {
  if (value >= low && value <= high) return;
  require(false, field, fmt::format("from {} to {}", low, high), value);
}

void validate(const Cluster& cluster) {
  require_positive("cluster.ranks_per_host", cluster.ranks_per_host);
  require_not_negative("cluster.intra_host.latency", cluster.intra_host.latency);
  require_positive("cluster.intra_host.bandwidth", cluster.intra_host.bandwidth);
  require_not_negative("cluster.inter_host.latency", cluster.inter_host.latency);
  require_positive("cluster.inter_host.bandwidth", cluster.inter_host.bandwidth);
  require(cluster.jitter.share >= 0 && std::isfinite(cluster.jitter.share), "cluster.jitter",
          "finite, and 0 or more", cluster.jitter.share);
  require_not_negative("cluster.jitter", cluster.jitter.time);
  require_positive("cluster.backlog", cluster.backlog);
  require_not_negative("cluster.start_skew", cluster.start_skew);
  require_positive("cluster.socket_buffer", cluster.socket_buffer);
  require_not_negative("cluster.call_overhead", cluster.call_overhead);
  require_positive("cluster.gpu_memory", cluster.gpu_memory);
}

}  // namespace

void validate(const Options& options) {
  require_between("ranks", options.ranks, 1, ranks_max);
  require_positive("timeout", options.timeout);
  validate(options.cluster);
  require_between("restarts", options.restarts, 0, restarts_max);
  for (const Fault& fault : options.faults) validate(fault, options);
  require_positive("limits.time", options.limits.time);
  if (options.limits.events) require_positive("limits.events", *options.limits.events);
  if (options.limits.memory) require_positive("limits.memory", *options.limits.memory);
  if (options.limits.patience) require_positive("limits.patience", *options.limits.patience);
  require_between("stack_size", options.stack_size, stack_size_min, stack_size_max);
  if (options.expect && options.expect->culprits) {
    for (const int culprit : *options.expect->culprits) {
      require_between("expect.culprits", culprit, 0, options.ranks - 1);
    }
  }
}

Duration patience_of(const Options& options) {
  using namespace std::chrono_literals;
  const bool is_emulated = options.backend.value_or(Backend::emulator) == Backend::emulator;
  return options.limits.patience.value_or(is_emulated ? 30s
                                                      : std::max<Duration>(options.timeout, 1min));
}

std::uint64_t event_budget(const Options& options) {
  return options.limits.events.value_or(50'000'000 +
                                        (10'000 * static_cast<std::uint64_t>(options.ranks)));
}

}  // namespace detail
}  // namespace ranksim
