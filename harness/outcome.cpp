#include "harness/outcome.hpp"

#include <algorithm>

#include "real/journal/archive.hpp"

namespace ranksim {
namespace real {

RANKSIM_FIELDS(FindingSite, it.rank, it.file, it.line, it.note);
RANKSIM_FIELDS(Finding, it.kind, it.message, it.culprits, it.severity, it.sites, it.victims,
               it.help);
RANKSIM_FIELDS(Output, it.rank, it.name, it.dtype, it.shape, it.bytes);
RANKSIM_FIELDS(Report, it.findings, it.outputs, it.backend, it.ranks, it.seed, it.digest,
               it.virtual_time, it.events, it.restarts);
RANKSIM_FIELDS(harness::Outcome, it.report, it.has_failed_a_check, it.first_skip);

}  // namespace real

namespace harness {
namespace {

/// Faults travel as their places in the options.
template <class Report, class Visit>
void for_each_list_of_faults(Report& report, Visit visit) {
  visit(report.faults);
  for (auto& finding : report.findings) visit(finding.faults);
  for (auto& cause : report.restarts) visit(cause.faults);
}

}  // namespace

std::string to_bytes(const Outcome& outcome, const Options& options) {
  std::string bytes;
  real::Encoder encode(bytes);
  encode(outcome);
  for_each_list_of_faults(outcome.report, [&](const std::vector<Fault>& faults) {
    std::vector<std::ptrdiff_t> places;
    places.reserve(faults.size());
    for (const Fault& fault : faults) {
      places.push_back(std::ranges::find(options.faults, fault.to_string(), &Fault::to_string) -
                       options.faults.begin());
    }
    encode(places);
  });
  return bytes;
}

Outcome outcome_from(std::string_view bytes, const Options& options) {
  real::Names names;
  real::Decoder decode(bytes, names);
  Outcome outcome;
  decode(outcome);
  for_each_list_of_faults(outcome.report, [&](std::vector<Fault>& faults) {
    std::vector<std::ptrdiff_t> places;
    decode(places);
    for (const std::ptrdiff_t place : places)
      faults.push_back(options.faults.at(static_cast<std::size_t>(place)));
  });
  outcome.report.expectation = options.expect;
  return outcome;
}

}  // namespace harness
}  // namespace ranksim
