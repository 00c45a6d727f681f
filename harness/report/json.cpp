#include <cmath>
#include <nlohmann/json.hpp>
#include <ranksim/replay.hpp>
#include <ranksim/search.hpp>

#include "core/model/faults.hpp"
#include "core/numerics/convert.hpp"
#include "harness/report/json_fwd.hpp"

namespace ranksim {
namespace {

using harness::Json;
using harness::lenient_dump;

/// JSON has no NaN or infinity, so those are strings.
Json number_json(Scalar value, DType dtype) {
  const double number = detail::to_double(value);
  if (dtype == DType::boolean) return number != 0;
  if (!std::isfinite(number)) return detail::format_scalar(value);
  return std::visit([](auto exact) { return Json(exact); }, value.value);
}

Json output_json(const Output& output) {
  Json values = Json::array();
  const auto width = static_cast<std::size_t>(size_of(output.dtype));
  for (std::size_t offset = 0; offset < output.bytes.size(); offset += width) {
    values.push_back(
        number_json(detail::to_scalar(&output.bytes[offset], output.dtype), output.dtype));
  }
  return {{"rank", output.rank},
          {"name", output.name},
          {"dtype", name_of(output.dtype)},
          {"shape", output.shape},
          {"values", std::move(values)}};
}

Json faults_json(const std::vector<Fault>& faults) {
  Json list = Json::array();
  for (const Fault& fault : faults) {
    Json arguments = Json::object();
    for (const auto& [key, value] : detail::arguments_of(fault))
      arguments[std::string(key)] = std::visit([](const auto& each) { return Json(each); }, value);
    list.push_back({{name_of(fault.kind()), std::move(arguments)}});
  }
  return list;
}

template <class Item>
Json list_json(const std::vector<Item>& items, Json (*json_of)(const Item&)) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(json_of(item));
  return list;
}

Json site_json(const FindingSite& site) {
  Json json{{"rank", site.rank}, {"file", site.file}, {"line", site.line}, {"note", site.note}};
  if (site.event != 0) json["event"] = site.event;
  for (const auto& [file, line] : site.callers)
    json["callers"].push_back({{"file", file}, {"line", line}});
  return json;
}

Json waiting_json(const Waiting& waiting) {
  return {{"waiters", waiting.waiters}, {"what", waiting.what}, {"awaited", waiting.awaited}};
}

Json finding_json(const Finding& finding) {
  return {{"kind", finding.kind},
          {"severity", finding.severity == Severity::error ? "error" : "warning"},
          {"culprits", finding.culprits},
          {"message", finding.message},
          {"sites", list_json(finding.sites, site_json)},
          {"victims", finding.victims},
          {"faults", faults_json(finding.faults)},
          {"help", finding.help},
          {"event", finding.event},
          {"waits", list_json(finding.waits, waiting_json)}};
}

Json plan_json(const PlanUse& plan) {
  return {{"call", plan.call},
          {"ranks", plan.ranks},
          {"algorithm", plan.algorithm},
          {"protocol", plan.protocol},
          {"min_channels", plan.min_channels},
          {"max_channels", plan.max_channels},
          {"logged", plan.is_logged},
          {"calls", plan.calls}};
}

Json report_json(const Report& report) {
  Json json{{"passed", report.passed()},
            {"as_expected", report.as_expected()},
            {"backend", name_of(report.backend)},
            {"ranks", report.ranks},
            {"seed", report.seed},
            {"seed_text", std::to_string(report.seed)},
            {"digest", report.digest},
            {"virtual_time_ns", report.virtual_time.count()},
            {"events", report.events}};
  json["findings"] = list_json(report.findings, finding_json);
  json["faults"] = faults_json(report.faults);
  json["restarts"] = list_json(report.restarts, finding_json);
  json["gpu_peak_bytes"] = report.gpu_peak_bytes;
  json["unchecked"] = report.unchecked;
  json["plans"] = list_json(report.plans, plan_json);
  json["outputs"] = list_json(report.outputs, output_json);
  return json;
}

Json cause_json(const Cause& cause) {
  return {{"runs", cause.runs},
          {"seed", cause.seed},
          {"seed_text", std::to_string(cause.seed)},
          {"expected", cause.expected},
          {"finding", finding_json(cause.finding)}};
}

Json spread_json(const Spread& spread) {
  return {{"name", spread.name},
          {"elements", spread.elements},
          {"varying", spread.varying},
          {"rank", spread.rank},
          {"index", spread.index},
          {"low", harness::real_json(spread.low)},
          {"high", harness::real_json(spread.high)},
          {"relative", harness::real_json(spread.relative)}};
}

Json tensor_json(const Snapshot::TensorView& tensor) {
  return {{"name", tensor.name},
          {"dtype", name_of(tensor.dtype)},
          {"shape", tensor.shape},
          {"values", tensor.values},
          {"made_at", tensor.made_at}};
}

Json rank_json(const Snapshot::RankView& view) {
  Json json = site_json(view.site);
  json["state"] = view.state;
  json["pending_calls"] = view.pending_calls;
  json["tensors"] = list_json(view.tensors, tensor_json);
  return json;
}

Json key_json(const Snapshot::Key& key) {
  return {{"server", key.server}, {"key", key.key}, {"value", key.value}};
}

}  // namespace

std::string harness::lenient_dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json harness::real_json(double number) {
  return std::isfinite(number) ? Json(number) : Json(detail::format_scalar(number));
}

Json harness::json_of(const Report& report) { return report_json(report); }

std::string Report::to_json() const { return lenient_dump(report_json(*this)); }

std::string Exploration::to_json() const {
  Json fired = Json::object();
  for (const auto& [kind, times] : faults_fired) fired[std::string(name_of(kind))] = times;
  Json json = report_json(*this);
  json["search"] = {{"seeds", seeds},
                    {"seeds_left_out", seeds_left_out},
                    {"seeds_run_twice", seeds_run_twice},
                    {"seeds_excused", seeds_excused},
                    {"failures", failures},
                    {"causes", list_json(causes, cause_json)},
                    {"warnings", list_json(warnings, cause_json)},
                    {"faults_fired", std::move(fired)},
                    {"shrinking_runs", shrinking_runs},
                    {"minimal", minimal},
                    {"recording", recording},
                    {"scenario", scenario},
                    {"plans", plans},
                    {"distinct_results", distinct_results},
                    {"spreads", list_json(spreads, spread_json)},
                    {"variant", options.tuning.variant},
                    {"variants", variants},
                    {"shard", shard}};
  return lenient_dump(json);
}

std::string Replay::to_json() const {
  Json json = report_json(*this);
  json["replay"] = {{"same_digest", same_digest},
                    {"same_engine", same_engine},
                    {"same_finding", same_finding},
                    {"recorded_by", recorded_by},
                    {"recorded", report_json(recorded)}};
  if (snapshot) {
    json["snapshot"] = {{"event", snapshot->event},
                        {"time_ns", snapshot->time.count()},
                        {"what", snapshot->what},
                        {"ranks", list_json(snapshot->ranks, rank_json)},
                        {"keys", list_json(snapshot->keys, key_json)}};
  }
  return lenient_dump(json);
}

}  // namespace ranksim
