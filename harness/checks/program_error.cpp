#include <fmt/core.h>

#include "core/model/remark.hpp"
#include "harness/checks/incidents.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// `usage`, `exception` and `check_failed`: errors of a rank's own making. The checks are EXPECTs,
/// `check` steps or `Rank::fail`. A UsageError that the program catches is a warning, since
/// swallowing one tends to end in a hang somewhere else.
class ProgramErrorCheck final : public Check {
 public:
  EventKinds interests() const override {
    return event_kinds<UsageRejected, CleaningUp, CallFinished, ProgramThrew, CheckFailed>();
  }

  bool minds_successes() const override { return !clean_ups_.empty(); }

  void observe(const Moment& moment) override {
    const int rank = moment.event.rank;
    if (const auto* rejected = moment.event.as<UsageRejected>()) {
      note_caught(rank, moment.job);
      last_rejection_[rank] = {
          moment.job.site(rank, rejected->site, std::string(rejected->message)),
          std::string(rejected->message), moment.order};
    } else if (const auto* cleaning = moment.event.as<CleaningUp>()) {
      const std::string message = cleaning->handled != nullptr ? cleaning->handled->message : "";
      moment.changes_interests |= clean_ups_.empty();
      clean_ups_.try_emplace(rank, message);
    } else if (const auto* finished = moment.event.as<CallFinished>()) {
      // All have made that call, so it has put nobody out of step.
      if (finished->failure == nullptr) clean_ups_.erase(rank);
    } else if (const auto* threw = moment.event.as<ProgramThrew>()) {
      note_uncaught(moment, *threw->failure);
    } else if (const auto* failed = moment.event.as<CheckFailed>()) {
      // A failed ASSERT makes its rank return early, and leaves the others waiting.
      incidents_.add({.kind = "check_failed",
                      .site = moment.job.site(rank, failed->site, std::string(failed->message)),
                      .order = moment.order,
                      .program_text = failed->gist.empty() ? failed->message : failed->gist});
    }
  }

  void hear(const Remark& remark, std::uint64_t order, const JobState&) override {
    const auto* failed = remark.as<StarterFailed>();
    if (failed == nullptr) return;
    const Failure& failure = *failed->failure;
    const Site site = failure.site;
    const std::string place = site.line == 0 ? "" : ", at " + format_site(site);
    starter_ = Verdict{{.kind = failure.kind == ErrorKind::usage ? "usage" : "exception",
                        .message = fmt::format("the script that starts the workers failed{}: {}",
                                               place, failure.message)},
                       Verdict::Role::independent,
                       order};
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    if (starter_) verdicts.push_back(*starter_);
    while (!last_rejection_.empty()) note_caught(last_rejection_.begin()->first, job);
    incidents_.conclude(verdicts);
  }

  void add_evidence(Verdict& error) const override {
    for (const int culprit : error.finding.culprits) {
      const auto clean_up = clean_ups_.find(culprit);
      if (!is_out_of_step(error.finding) || clean_up == clean_ups_.end()) continue;
      const std::string& handled = clean_up->second;
      error.finding.message += fmt::format("\nrank {} made its call while handling {}", culprit,
                                           handled.empty() ? "an exception" : handled);
      error.finding.help =
          "make no collective in a handler or destructor that only some ranks reach";
      break;
    }
    const bool may_follow = is_out_of_step(error.finding) || error.finding.kind == "divergence";
    if (!may_follow || !first_caught_ || first_caught_->order > error.order) return;
    error.finding.message +=
        fmt::format("\nbefore that, rank {} caught a UsageError and went on: {}",
                    first_caught_->site.rank, first_caught_->message);
  }

 private:
  struct Rejection {
    FindingSite site;
    std::string message;
    std::uint64_t order;
  };

  void note_caught(int rank, const JobState& job) {
    if (auto earlier = last_rejection_.extract(rank)) {
      Rejection& rejection = earlier.mapped();
      if (!first_caught_ || rejection.order < first_caught_->order) first_caught_ = rejection;
      rejection.site.note +=
          job.words({.cpp = " (the program caught this)", .cuda = " (the program went on)"});
      incidents_.add({"usage", std::move(rejection.site), rejection.order, Severity::warning,
                      Verdict::Role::independent});
    }
  }

  void note_uncaught(const Moment& moment, const Failure& failure) {
    const bool is_own = failure.kind == ErrorKind::foreign;
    if (!is_own && failure.kind != ErrorKind::usage) return;
    const int rank = moment.event.rank;
    const RankRecord& record = moment.job.rank(rank);
    // It has only put an error of its own in the place of ours, which the stall check traces.
    if (is_own && record.handling) return;
    Rejection error{moment.job.site(rank, failure.site, failure.message), failure.message,
                    moment.order};
    // The rejection knows the scopes that have been unwound since, and when it happened.
    const auto last = last_rejection_.find(rank);
    if (last != last_rejection_.end() && last->second.message == failure.message) {
      error = std::move(last_rejection_.extract(last).mapped());
    }
    std::optional<FindingSite> last_call;
    if (*failure.site.file == '\0' && record.last_call) {
      last_call = moment.job.site(rank, record.last_call->site,
                                  "threw after " + moment.job.last_call_name(rank));
    }
    const bool is_of_memory = failure.cause == Failure::Cause::bad_access;
    incidents_.add({.kind = is_own         ? "exception"
                            : is_of_memory ? "bad_access"
                                           : "usage",
                    .site = std::move(error.site),
                    .order = error.order,
                    .related = std::move(last_call),
                    .type = failure.type,
                    .program_text = is_own ? failure.message : std::string_view()});
  }

  /// Whether it was caught is known only at the rank's next rejection, or at its end.
  std::map<int, Rejection> last_rejection_;
  std::optional<Rejection> first_caught_;
  /// The exception that each rank was handling in its last call, until a call succeeds.
  std::map<int, std::string> clean_ups_;
  Incidents incidents_;
  std::optional<Verdict> starter_;
};

}  // namespace

std::unique_ptr<Check> make_program_error_check(const Options&) {
  return std::make_unique<ProgramErrorCheck>();
}

}  // namespace ranksim::harness
