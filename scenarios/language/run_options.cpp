#include "scenarios/language/run_options.hpp"

#include <algorithm>

#include "core/model/options.hpp"
#include "core/support/text.hpp"
#include "scenarios/language/faults.hpp"
#include "scenarios/language/rank_set.hpp"

namespace ranksim::scenarios {
namespace {

void read_link(Value value, Link& link) {
  const Fields fields(value, {"latency", "bandwidth"});
  if (const auto latency = fields.find("latency")) link.latency = latency->duration();
  if (const auto bandwidth = fields.find("bandwidth")) link.bandwidth = bandwidth->bandwidth();
}

Jitter read_jitter(Value value) {
  const auto share = value.share();
  if (!share) return value.duration();
  // A bare 5 is more likely a duration that has lost its unit than five times the latency.
  if (*share > 1 && !value.text().ends_with('%')) {
    value.expected("a share of the latency such as 0.1 or 250%, or a duration such as 5us",
                   fmt::format("; did you mean '{}us'?", *share));
  }
  return *share;
}

Cluster read_cluster(Value value) {
  const Fields fields(
      value, {"ranks_per_host", "intra_host", "inter_host", "jitter", "backlog", "overflow",
              "start_skew", "socket_buffer", "call_overhead", "gpu_memory"});
  Cluster cluster;
  if (const auto count = fields.find("ranks_per_host"))
    cluster.ranks_per_host = count->small_integer(1);
  if (const auto link = fields.find("intra_host")) read_link(*link, cluster.intra_host);
  if (const auto link = fields.find("inter_host")) read_link(*link, cluster.inter_host);
  if (const auto jitter = fields.find("jitter")) cluster.jitter = read_jitter(*jitter);
  if (const auto backlog = fields.find("backlog")) cluster.backlog = backlog->small_integer(1);
  if (const auto overflow = fields.find("overflow")) {
    cluster.overflow = overflow->choice<BacklogOverflow>();
  }
  if (const auto skew = fields.find("start_skew")) cluster.start_skew = skew->duration();
  if (const auto overhead = fields.find("call_overhead"))
    cluster.call_overhead = overhead->duration();
  if (const auto buffer = fields.find("socket_buffer"))
    cluster.socket_buffer = buffer->size(1, std::int64_t{1} << 40U);
  if (const auto memory = fields.find("gpu_memory"))
    cluster.gpu_memory = memory->size(1, detail::size_max);
  return cluster;
}

Expectation read_expectation(Value value, const Options& options) {
  const Fields fields(value, {"finding", "culprits"});
  Expectation expectation{
      .finding = std::string(finding_kinds()[fields.require("finding").choice(finding_kinds())])};
  if (std::ranges::count(options.checks.drop, expectation.finding) > 0)
    refuse(value.site(), "expect: no run can find '{}', since 'checks' drops it",
           expectation.finding);
  if (const auto culprits = fields.find("culprits"))
    expectation.culprits = RankSet(*culprits, options.ranks).expand();
  return expectation;
}

/// `{add: [precision], drop: [pairing]}`, `{precision: true}` or `[precision, -pairing]`.
Checks read_checks(Value value) {
  Checks checks;
  const auto note = [&](Value name, std::string_view text, bool is_added) {
    const std::string word = detail::lowercase(text);
    if (std::ranges::count(optional_checks(), word) == 0) {
      if (std::ranges::count(finding_kinds(), word) > 0)
        refuse(name.site(), "checks: '{}' is always on, since no run could pass with one", word);
      refuse(name.site(), "checks: there is no {}{}", detail::quote(text),
             suggest(word, optional_checks()));
    }
    if (std::ranges::count(is_added ? checks.drop : checks.add, word) > 0)
      refuse(name.site(), "checks: '{}' is both added and dropped", word);
    std::vector<std::string>& list = is_added ? checks.add : checks.drop;
    if (std::ranges::count(list, word) > 0)
      refuse(name.site(), "checks: '{}' is there twice", word);
    list.push_back(word);
  };
  if (value.is_null()) return checks;
  if (!value.is_map()) {
    for (const Value& name : value.one_or_more()) {
      const bool is_dropped = name.text().starts_with('-');
      note(name, std::string_view(name.text()).substr(is_dropped ? 1 : 0), !is_dropped);
    }
    return checks;
  }
  for (const auto& [key, setting] : value.node().entries) {
    const Value names(*setting, key->text);
    if (key->text != "add" && key->text != "drop") {
      if (names.is_list()) {
        refuse(key->site, "checks has no key {}{}", detail::quote(key->text),
               suggest(key->text, std::to_array<std::string_view>({"add", "drop"})));
      }
      note(Value(*key, "checks"), key->text, names.flag());
      continue;
    }
    for (const Value& name : names.one_or_more()) note(name, name.text(), key->text == "add");
  }
  return checks;
}

Limits read_limits(Value value) {
  const Fields fields(value, {"time", "events", "memory", "patience"});
  Limits limits;
  if (const auto time = fields.find("time")) limits.time = time->timeout();
  if (const auto events = fields.find("events")) limits.events = events->integer(1);
  if (const auto memory = fields.find("memory")) limits.memory = memory->size(1, detail::size_max);
  if (const auto patience = fields.find("patience")) limits.patience = patience->timeout();
  return limits;
}

}  // namespace

Options read_options(const Fields& scenario, int ranks) {
  Options options{.ranks = ranks};
  detail::validate(options);
  if (const auto seed = scenario.find("seed")) options.seed = seed->unsigned_integer();
  if (const auto timeout = scenario.find("timeout")) options.timeout = timeout->timeout();
  if (const auto algorithm = scenario.find("algorithm")) {
    options.algorithm = algorithm->choice<Algorithm>();
  }
  if (const auto numerics = scenario.find("numerics"))
    options.numerics = numerics->choice<Numerics>();
  if (const auto cluster = scenario.find("cluster")) options.cluster = read_cluster(*cluster);
  if (const auto store = scenario.find("store")) options.store = store->choice<StoreHost>();
  if (const auto schedule = scenario.find("schedule"))
    options.schedule = schedule->choice<Schedule>();
  if (const auto restarts = scenario.find("restarts"))
    options.restarts = restarts->small_integer(0, detail::restarts_max);
  if (const auto faults = scenario.find("faults"); faults && !faults->is_null())
    options.faults = read_faults(*faults, options);
  if (const auto checks = scenario.find("checks")) options.checks = read_checks(*checks);
  if (const auto expect = scenario.find("expect"))
    options.expect = read_expectation(*expect, options);
  if (const auto strict = scenario.find("strict")) options.strict = strict->flag();
  if (const auto limits = scenario.find("limits")) options.limits = read_limits(*limits);
  if (const auto size = scenario.find("stack_size")) {
    options.stack_size =
        static_cast<std::size_t>(size->size(detail::stack_size_min, detail::stack_size_max));
  }
  return options;
}

}  // namespace ranksim::scenarios
