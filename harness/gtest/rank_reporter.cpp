#include "harness/gtest/rank_reporter.hpp"

#include <gtest/gtest-spi.h>
#include <unistd.h>

#include <ranksim/gtest.hpp>

#include "core/context/rank_context.hpp"
#include "core/model/options.hpp"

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

/// In a forked process, those of a rank's other threads go to a copy of the test's result, which
/// nobody reads.
class StrayFailures {
 public:
  /// Those since the last call, which are taken for that rank's.
  void pass_on(const RankContext& context) {
    for (; seen_ < count(); ++seen_) {
      const TestPartResult& part = test_->result()->GetTestPartResult(seen_);
      if (part.failed()) context.emit(detail::CheckFailed{part.message(), site_of(part), true});
    }
  }

 private:
  int count() const { return test_ == nullptr ? 0 : test_->result()->total_part_count(); }

  const ::testing::TestInfo* test_ = ::testing::UnitTest::GetInstance()->current_test_info();
  int seen_ = count();
};

/// Turns the failures of one rank into events of the run.
///
/// GoogleTest keeps one reporter for the thread, and ASSERT_NO_FATAL_FAILURE swaps it for a while.
/// So each rank sets its reporter aside when it parks, and puts it back when it resumes.
class RankReporter final : public ReporterScope, private detail::ParkObserver {
 public:
  RankReporter(RankContext& context, StrayFailures* strays) : context_(&context), strays_(strays) {
    context.set_park_observer(this);
  }
  RankReporter(const RankReporter&) = delete;
  RankReporter& operator=(const RankReporter&) = delete;
  ~RankReporter() override {
    if (strays_ != nullptr) strays_->pass_on(*context_);
    context_->set_park_observer(nullptr);
  }

  void ReportTestPartResult(const TestPartResult& result) override {
    has_failed |= result.failed();
    has_failed_fatally |= result.fatally_failed();
    has_skipped |= result.skipped();
    const Site site = site_of(result);
    if (result.skipped()) context_->emit(detail::TestSkipped{result.message(), site});
    if (result.failed()) context_->emit(detail::CheckFailed{result.message(), site, true});
  }

  bool has_failed = false;
  bool has_failed_fatally = false;
  bool has_skipped = false;

 private:
  void before_park() override {
    if (strays_ != nullptr && !detail::is_real(context_->options())) strays_->pass_on(*context_);
    while_parked_.emplace();
  }
  void after_park() override { while_parked_.reset(); }

  RankContext* context_;
  StrayFailures* strays_;
  std::optional<ReporterScope> while_parked_;
};

/// The first value that a rank makes, and so the last destroyed: it hears the others' destructors.
const RankLocal<std::optional<RankReporter>> rank_reporter;

bool rank_has(bool RankReporter::* flag) { return *rank_reporter && (**rank_reporter).*flag; }

/// The caller may never look at the report, so a failed assertion fails the test as well.
harness::Outcome attend(const detail::Program& program, const harness::Perform& perform) {
  harness::Outcome outcome;
  harness::with_rank_reporters(
      program, [&](const detail::Program& reported) { outcome = perform(reported); });
  const std::optional<Expectation>& expectation = outcome.report.expectation;
  if (const std::optional<FindingSite>& failed = outcome.failed_assertion) {
    if (!expectation || expectation->finding != "check_failed") {
      ADD_FAILURE_AT(failed->file.c_str(), failed->line)
          << "on rank " << failed->rank << ": " << failed->note;
    }
  } else if (const std::optional<FindingSite>& skip = outcome.first_skip) {
    harness::skip_test({skip->file.c_str(), skip->line}, skip->note);
  }
  return outcome;
}

}  // namespace

void harness::with_rank_reporters(const detail::Program& program,
                                  const std::function<void(const detail::Program&)>& use) {
  // Ranks end in any order, or not at all, so only this can restore the test's own reporter.
  const ReporterScope outermost;
  StrayFailures strays;
  const pid_t test_process = getpid();
  use([&](Rank& self) {
    RankContext& context = *RankContext::current();
    const bool is_apart = detail::is_real(context.options()) || getpid() != test_process;
    rank_reporter->emplace(context, is_apart ? &strays : nullptr);
    program(self);
  });
}

void harness::skip_test(Site site, const std::string& reason) {
  GTEST_MESSAGE_AT_(site.file, site.line, reason.c_str(), TestPartResult::kSkip);
}

bool detail::hear_assertions_on_ranks() {
  harness::set_attendant(attend);
  return true;
}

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

}  // namespace ranksim
