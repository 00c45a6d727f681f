#include <fmt/core.h>
#include <gtest/gtest-spi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ranksim/gtest.hpp>

#include "core/rank/rank_context.hpp"
#include "core/rank/reject.hpp"
#include "harness/gtest/flags.hpp"
#include "harness/gtest/staging.hpp"
#include "harness/report/finding_text.hpp"
#include "harness/report/text.hpp"
#include "real/real.hpp"

namespace ranksim {
namespace {

using detail::RankContext;
using ::testing::TestPartResult;

/// While one of these lives, it is the thread's result reporter; then the one before it is again.
class ReporterScope : public ::testing::ScopedFakeTestPartResultReporter {
 public:
  ReporterScope() : ScopedFakeTestPartResultReporter(INTERCEPT_ONLY_CURRENT_THREAD, nullptr) {}
  void ReportTestPartResult(const TestPartResult&) override {}
};

Site site_of(const TestPartResult& result) {
  const char* const file = result.file_name();
  return file == nullptr ? Site{} : Site{file, result.line_number()};
}

/// Turns the failures of one rank into events of the run.
///
/// GoogleTest keeps one reporter for the thread, and ASSERT_NO_FATAL_FAILURE swaps it for a while.
/// So each rank sets its reporter aside when it parks, and puts it back when it resumes.
class RankReporter final : public ReporterScope, private detail::ParkObserver {
 public:
  explicit RankReporter(RankContext& context) : context_(&context) {
    context.set_park_observer(this);
  }
  RankReporter(const RankReporter&) = delete;
  RankReporter& operator=(const RankReporter&) = delete;
  ~RankReporter() override { context_->set_park_observer(nullptr); }

  void ReportTestPartResult(const TestPartResult& result) override {
    has_failed |= result.failed();
    has_failed_fatally |= result.fatally_failed();
    has_skipped |= result.skipped();
    const Site site = site_of(result);
    if (result.skipped()) context_->emit(detail::TestSkipped{result.message(), site});
    if (result.failed()) context_->facade().fail(result.message(), site);
  }

  bool has_failed = false;
  bool has_failed_fatally = false;
  bool has_skipped = false;

 private:
  void before_park() override { while_parked_.emplace(); }
  void after_park() override { while_parked_.reset(); }

  RankContext* context_;
  std::optional<ReporterScope> while_parked_;
};

/// The first value that a rank makes, and so the last destroyed: it hears the others' destructors.
const RankLocal<std::optional<RankReporter>> rank_reporter;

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

bool rank_has(bool RankReporter::* flag) { return *rank_reporter && (**rank_reporter).*flag; }

/// A rank that skips leaves its peers waiting or out of step, which is no failure.
bool is_excused_by_a_skip(const Finding& finding) {
  constexpr std::array<std::string_view, 5> own_errors{"check_failed", "exception", "usage",
                                                       "rank_lost", "divergence"};
  return finding.severity == Severity::warning || std::ranges::count(own_errors, finding.kind) == 0;
}

/// Expecting some other finding does not excuse a failed EXPECT, even one that is merged into it.
bool has_unexpected_failed_check(const harness::Outcome& outcome) {
  const std::optional<Expectation>& expectation = outcome.report.expectation;
  return outcome.has_failed_a_check && !(expectation && expectation->finding == "check_failed");
}

bool is_skipped(const harness::Outcome& outcome) {
  return outcome.first_skip && !outcome.has_failed_a_check &&
         std::ranges::all_of(outcome.report.findings, is_excused_by_a_skip);
}

bool fails_the_test(const harness::Outcome& outcome) {
  return !is_skipped(outcome) &&
         (!outcome.report.as_expected() || has_unexpected_failed_check(outcome));
}

void skip_test(const char* file, int line, const std::string& reason) {
  GTEST_MESSAGE_AT_(file, line, reason.c_str(), TestPartResult::kSkip);
}

/// Those of a real rank's other threads go to its own copy of the test's result, which nobody
/// reads.
class StrayFailures {
 public:
  explicit StrayFailures(Rank& self) : self_(&self) {}
  StrayFailures(const StrayFailures&) = delete;
  StrayFailures& operator=(const StrayFailures&) = delete;
  ~StrayFailures() {
    for (int index = before_; index < count(); ++index) {
      const TestPartResult& part = test_->result()->GetTestPartResult(index);
      if (part.failed()) self_->fail(part.message(), site_of(part));
    }
  }

 private:
  int count() const { return test_ == nullptr ? 0 : test_->result()->total_part_count(); }

  Rank* self_;
  const ::testing::TestInfo* test_ = ::testing::UnitTest::GetInstance()->current_test_info();
  int before_ = count();
};

harness::Staged run_with_reporters(const Options& options, const detail::Program& program,
                                   Site site) {
  if (!program) detail::reject({}, "run_test: expected a program, got an empty function");
  // Ranks end in any order, or not at all, so only this can restore the test's own reporter.
  const ReporterScope outermost;
  const auto reported = [&](Rank& self) {
    rank_reporter->emplace(RankContext::require("run_test", site));
    std::optional<StrayFailures> strays;
    if (self.backend() != Backend::emulator) strays.emplace(self);
    program(self);
  };
  return harness::stage_test_run(options, reported, fails_the_test);
}

}  // namespace

bool rank_has_failure() { return rank_has(&RankReporter::has_failed); }
bool rank_has_fatal_failure() { return rank_has(&RankReporter::has_failed_fatally); }

void detail::run_fixture(const std::function<void()>& set_up, const std::function<void()>& body,
                         const std::function<void()>& tear_down) {
  try {
    set_up();
    if (!rank_has_fatal_failure() && !rank_has(&RankReporter::has_skipped)) body();
  } catch (...) {
    // Reported now, because TearDown may throw another, or wait for ever.
    RankContext::current()->note_uncaught_exception();
  }
  tear_down();
}

Report run_test(const Options& options, std::function<void(Rank&)> program, Site site) {
  harness::Staged staged;
  try {
    staged = run_with_reporters(options, program, site);
  } catch (const real::TooFewPlaces& error) {
    skip_test(site.file, site.line, error.what());
    // Unlike any other exception, this one ends a test without failing it.
    throw ::testing::AssertionException(
        {TestPartResult::kSkip, site.file, site.line, error.what()});
  } catch (const BackendUnavailableError&) {
    harness::note_unavailable_backend();
    throw;
  }

  harness::Outcome& outcome = staged.outcome;
  const Report& report = outcome.report;
  if (is_skipped(outcome)) {
    skip_test(outcome.first_skip->file.c_str(), outcome.first_skip->line, outcome.first_skip->note);
  } else if (fails_the_test(outcome)) {
    fail_test(staged, site);
  } else if (!options.expect) {
    for (const Finding& warning : report.findings)
      fmt::print("{}", harness::format_finding(warning, {harness::takes_color(STDOUT_FILENO)}));
  }
  return std::move(outcome.report);
}

}  // namespace ranksim
