#pragma once

#include <array>
#include <ranksim/report.hpp>

#include "core/model/faults.hpp"
#include "core/model/options.hpp"

// The keys and names of a recording. Stored files depend on each, so they are only ever added to.
namespace ranksim::harness {

template <class Type>
struct Stored;

template <class Enum>
  requires(detail::names_of_all<Enum>.size() > 0)
struct Stored<Enum> {
  static constexpr auto names = detail::names_of_all<Enum>;
};

template <>
struct Stored<Severity> {
  static constexpr auto names = std::to_array<std::string_view>({"error", "warning"});
};

template <>
struct Stored<Fault::Kind> {
  static constexpr auto names = detail::names_in(detail::fault_types);
};

template <>
struct Stored<Fault::Start::Kind> {
  static constexpr auto names = detail::fault_start_names;
};

template <>
struct Stored<Jitter> {
  static void fields(auto& field, Jitter& it) {
    field("share", it.share);
    field("time_ns", it.time);
  }
};

template <>
struct Stored<LinkFault> {
  static void fields(auto& field, LinkFault& it) {
    field("latency_ns", it.latency);
    field("bandwidth", it.bandwidth);
    field("loss", it.loss);
  }
};

template <>
struct Stored<Fault::Start> {
  static void fields(auto& field, Fault::Start& it) {
    field("kind", it.kind);
    field("value", it.value);
  }
};

template <>
struct Stored<Fault::Terms> {
  static void fields(auto& field, Fault::Terms& it) {
    field("kind", it.kind);
    field("ranks", it.ranks);
    field("host", it.host);
    field("factor", it.factor);
    field("one_way", it.one_way);
    field("link", it.link);
    field("count", it.count);
    field("kinds", it.kinds);
    field("start", it.start);
    field("duration_ns", it.duration);
    field("file", it.file);
    field("line", it.line);
  }
};

template <>
struct Stored<Expectation> {
  static void fields(auto& field, Expectation& it) {
    field("finding", it.finding);
    field("culprits", it.culprits);
  }
};

template <>
struct Stored<Checks> {
  static void fields(auto& field, Checks& it) {
    field("add", it.add);
    field("drop", it.drop);
  }
};

template <>
struct Stored<Options> {
  static void fields(auto& field, Options& it) {
    for (const detail::Option& option : detail::all_options()) transfer(field, option, it);
    field("faults", it.faults);
    field("expect", it.expect);
    field("checks", it.checks);
  }

  /// The maps of a key are objects here too, and a duration's key ends with its unit.
  static void transfer(auto& field, const detail::Option& option, Options& it) {
    using Type = detail::Option::Type;
    const bool is_time = option.type == Type::duration || option.type == Type::timeout;
    std::optional<detail::Setting> setting = option.get(it);
    field.nested(std::string(option.key) + (is_time ? "_ns" : ""), option, setting);
    if (!setting || !field.reads) return;
    option.require_valid(*setting, "");
    option.set(it, *setting);
  }
};

template <>
struct Stored<FindingSite> {
  static void fields(auto& field, FindingSite& it) {
    field("rank", it.rank);
    field("file", it.file);
    field("line", it.line);
    field("note", it.note);
  }
};

template <>
struct Stored<Waiting> {
  static void fields(auto& field, Waiting& it) {
    field("waiters", it.waiters);
    field("what", it.what);
    field("awaited", it.awaited);
  }
};

template <>
struct Stored<Finding> {
  static void fields(auto& field, Finding& it) {
    field("kind", it.kind);
    field("severity", it.severity);
    field("culprits", it.culprits);
    field("message", it.message);
    field("sites", it.sites);
    field("victims", it.victims);
    field("faults", it.faults);
    field("help", it.help);
    field("event", it.event);
    field("waits", it.waits);
  }
};

template <>
struct Stored<Report> {
  static void fields(auto& field, Report& it) {
    field("backend", it.backend);
    field("ranks", it.ranks);
    field("seed", it.seed);
    field("digest", it.digest);
    field("virtual_time_ns", it.virtual_time);
    field("events", it.events);
    field("findings", it.findings);
    field("faults", it.faults);
    field("restarts", it.restarts);
    field("gpu_peak_bytes", it.gpu_peak_bytes);
  }
};

}  // namespace ranksim::harness
