#include <cmath>
#include <nlohmann/json.hpp>
#include <ranksim/report.hpp>

#include "core/fault/spelling.hpp"
#include "core/numerics/convert.hpp"

namespace ranksim {
namespace {

using Json = nlohmann::ordered_json;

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

Json finding_json(const Finding& finding) {
  Json sites = Json::array();
  for (const FindingSite& site : finding.sites) {
    sites.push_back(
        {{"rank", site.rank}, {"file", site.file}, {"line", site.line}, {"note", site.note}});
  }
  Json waits = Json::array();
  for (const auto& [waiters, what, awaited] : finding.waits)
    waits.push_back({{"waiters", waiters}, {"what", what}, {"awaited", awaited}});
  return {{"kind", finding.kind},
          {"severity", finding.severity == Severity::error ? "error" : "warning"},
          {"culprits", finding.culprits},
          {"message", finding.message},
          {"sites", std::move(sites)},
          {"victims", finding.victims},
          {"faults", faults_json(finding.faults)},
          {"help", finding.help},
          {"event", finding.event},
          {"waits", std::move(waits)}};
}

}  // namespace

std::string Report::to_json() const {
  Json report{{"passed", passed()},
              {"as_expected", as_expected()},
              {"backend", name_of(backend)},
              {"ranks", ranks},
              {"seed", seed},
              {"digest", digest},
              {"virtual_time_ns", virtual_time.count()},
              {"events", events},
              {"findings", Json::array()},
              {"faults", faults_json(faults)},
              {"restarts", Json::array()},
              {"outputs", Json::array()}};
  for (const Finding& finding : findings) report["findings"].push_back(finding_json(finding));
  for (const Finding& cause : restarts) report["restarts"].push_back(finding_json(cause));
  for (const Output& each : outputs) report["outputs"].push_back(output_json(each));
  // A store key or a label may hold any bytes.
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ranksim
