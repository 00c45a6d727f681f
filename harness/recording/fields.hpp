#pragma once

#include <array>
#include <nlohmann/json.hpp>
#include <ranksim/report.hpp>

#include "core/model/faults.hpp"
#include "core/model/options.hpp"
#include "harness/recording/archive.hpp"

// The keys and names of a recording. Stored files depend on each, so they are only ever added to.
namespace ranksim::harness {

template <>
inline constexpr auto stored_names<Severity> =
    std::to_array<std::string_view>({"error", "warning"});
template <>
inline constexpr auto stored_names<Fault::Kind> = detail::names_in(detail::fault_types);
template <>
inline constexpr auto stored_names<Fault::Start::Kind> = detail::fault_start_names;

inline void fields(const Archive& io, Jitter& it) {
  io("share", it.share);
  io("time_ns", it.time);
}

inline void fields(const Archive& io, LinkFault& it) {
  io.may("latency_ns", it.latency);
  io.may("bandwidth", it.bandwidth);
  io("loss", it.loss);
}

inline void fields(const Archive& io, Fault::Start& it) {
  io("kind", it.kind);
  io("value", it.value);
}

inline void fields(const Archive& io, Fault::Terms& it) {
  io("kind", it.kind);
  io("ranks", it.ranks);
  io("host", it.host);
  io("factor", it.factor);
  io("one_way", it.one_way);
  io("link", it.link);
  io("count", it.count);
  io("kinds", it.kinds);
  io.may("start", it.start);
  io.may("duration_ns", it.duration);
  io("file", it.file);
  io("line", it.line);
}

inline void faults_field(const Archive& io, std::vector<Fault>& faults) {
  std::vector<Fault::Terms> all;
  all.reserve(faults.size());
  for (const Fault& fault : faults) all.push_back(fault.terms());
  io("faults", all);
  if (!io.reads()) return;
  for (Fault::Terms& terms : all) faults.push_back(Fault::from_terms(std::move(terms)));
}

inline void fields(const Archive& io, Expectation& it) {
  io("finding", it.finding);
  io.may("culprits", it.culprits);
}

inline void fields(const Archive& io, Checks& it) {
  io("add", it.add);
  io("drop", it.drop);
}

/// One of the type that the option's stored value is read into.
inline detail::Setting blank_setting(const detail::Option& option, const Json& stored) {
  using Type = detail::Option::Type;
  switch (option.type) {
    case Type::flag: return false;
    case Type::seed: return std::uint64_t{};
    case Type::duration:
    case Type::timeout: return Duration{};
    case Type::bandwidth: return 0.0;
    case Type::jitter: return Jitter(0.0);
    case Type::choice: return std::int64_t{};
    case Type::text: return std::string();
    case Type::integer:
    case Type::size: break;
  }
  if (stored.is_number_unsigned()) return std::uint64_t{};
  return std::int64_t{};
}

// NOLINTBEGIN(misc-no-recursion): as deep as the path has dots
/// The maps of a key are objects here too.
inline void setting_field(const Archive& io, const std::string& path, const detail::Option& option,
                          std::optional<detail::Setting>& setting) {
  const std::string key = path.substr(0, path.find('.'));
  io.enter(key.c_str(), [&](const Archive& field) {
    if (key != path) {
      field.open_object();
      setting_field(field, path.substr(key.size() + 1), option, setting);
      return;
    }
    if (io.reads()) setting = blank_setting(option, field.json());
    if (option.words.empty()) {
      std::visit([&](auto& value) { field.transfer(value); }, *setting);
    } else {
      auto& place = std::get<std::int64_t>(*setting);
      place =
          static_cast<std::int64_t>(field.choose(option.words, static_cast<std::size_t>(place)));
    }
  });
}
// NOLINTEND(misc-no-recursion)

inline void fields(const Archive& io, Options& it) {
  using Type = detail::Option::Type;
  for (const detail::Option& option : detail::all_options()) {
    // A duration's key ends with its unit.
    const bool is_time = option.type == Type::duration || option.type == Type::timeout;
    std::optional<detail::Setting> setting = option.get(it);
    if (setting || io.reads())
      setting_field(io, std::string(option.key) + (is_time ? "_ns" : ""), option, setting);
    if (!setting || !io.reads()) continue;
    option.require_valid(*setting, "");
    option.set(it, *setting);
  }
  faults_field(io, it.faults);
  io.may("expect", it.expect);
  io("checks", it.checks);
}

inline void fields(const Archive& io, SourceLine& it) {
  io("file", it.file);
  io("line", it.line);
}

inline void fields(const Archive& io, FindingSite& it) {
  io("rank", it.rank);
  io("file", it.file);
  io("line", it.line);
  io("note", it.note);
  io.may("event", it.event);
  io.may("callers", it.callers);
}

inline void fields(const Archive& io, Waiting& it) {
  io("waiters", it.waiters);
  io("what", it.what);
  io("awaited", it.awaited);
}

inline void fields(const Archive& io, Finding& it) {
  io("kind", it.kind);
  io("severity", it.severity);
  io("culprits", it.culprits);
  io("message", it.message);
  io("sites", it.sites);
  io("victims", it.victims);
  faults_field(io, it.faults);
  io("help", it.help);
  io("event", it.event);
  io("waits", it.waits);
}

inline void fields(const Archive& io, PlanUse& it) {
  io("call", it.call);
  io("ranks", it.ranks);
  io("algorithm", it.algorithm);
  io("protocol", it.protocol);
  io("min_channels", it.min_channels);
  io("max_channels", it.max_channels);
  io("logged", it.is_logged);
  io("calls", it.calls);
}

inline void fields(const Archive& io, Report& it) {
  io("backend", it.backend);
  io("ranks", it.ranks);
  io("seed", it.seed);
  io("digest", it.digest);
  io("virtual_time_ns", it.virtual_time);
  io("events", it.events);
  io("findings", it.findings);
  faults_field(io, it.faults);
  io("restarts", it.restarts);
  io("gpu_peak_bytes", it.gpu_peak_bytes);
  io.may("plans", it.plans);
  io.may("unchecked", it.unchecked);
}

}  // namespace ranksim::harness
