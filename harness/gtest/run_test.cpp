#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <ranksim/gtest.hpp>

#include "core/support/reject.hpp"
#include "harness/gtest/flags.hpp"
#include "harness/gtest/rank_reporter.hpp"
#include "harness/gtest/staging.hpp"
#include "harness/report/finding_text.hpp"
#include "harness/report/text.hpp"
#include "real/launch/refusals.hpp"

namespace ranksim {
namespace {

using harness::skip_test;

void fail_test(const harness::Staged& staged, Site test_site) {
  const Report& report = staged.outcome.report;
  // GoogleTest copies failures into its XML and JSON files.
  const harness::Painter plain{false};
  const std::string summary = report.as_expected()
                                  ? "the expected finding came, but a check failed too\n"
                                  : harness::format_summary(report, plain);
  const std::string footer = harness::format_history(report, plain) + summary + staged.footer;
  if (report.findings.empty()) ADD_FAILURE_AT(test_site.file, test_site.line) << footer;

  for (const Finding& finding : report.findings) {
    // Reported at a culprit's line, so that an editor jumps there.
    const auto site = std::ranges::find_if(finding.sites, [&](const FindingSite& each) {
      return !each.file.empty() && std::ranges::binary_search(finding.culprits, each.rank);
    });
    const Site at = site == finding.sites.end() ? test_site : Site{site->file.c_str(), site->line};
    ADD_FAILURE_AT(at.file, at.line) << harness::format_finding(finding, plain)
                                     << (&finding == &report.findings.back() ? footer : "");
  }
}

[[noreturn]] void end_as_skipped(Site site, const char* reason) {
  skip_test(site, reason);
  // Unlike any other exception, this one ends a test without failing it.
  throw ::testing::AssertionException(
      {::testing::TestPartResult::kSkip, site.file, site.line, reason});
}

}  // namespace

Report run_test(const Options& options, std::function<void(Rank&)> program, Site site) {
  if (!program) detail::reject({}, "run_test: expected a program, got an empty function");
  harness::Staged staged;
  try {
    harness::with_rank_reporters(program, [&](const detail::Program& reported) {
      staged = harness::stage_test_run(options, reported);
    });
  } catch (const real::TooFewPlaces& error) {
    end_as_skipped(site, error.what());
  } catch (const real::Unsupported& error) {
    // A test that names its own backend has asked for the impossible.
    if (options.backend) throw;
    end_as_skipped(site, error.what());
  } catch (const BackendUnavailableError&) {
    harness::was_backend_unavailable = true;
    throw;
  }

  harness::Outcome& outcome = staged.outcome;
  const Report& report = outcome.report;
  if (harness::is_skipped(outcome)) {
    skip_test({outcome.first_skip->file.c_str(), outcome.first_skip->line},
              outcome.first_skip->note);
  } else if (harness::fails_the_test(outcome)) {
    fail_test(staged, site);
  } else if (!options.expect) {
    for (const Finding& warning : report.findings)
      fmt::print("{}", harness::format_finding(warning, {harness::takes_color(STDOUT_FILENO)}));
  }
  return std::move(outcome.report);
}

}  // namespace ranksim
