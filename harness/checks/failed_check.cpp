#include "harness/checks/incidents.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

/// `check_failed`: the program's own checks, be they EXPECTs, `check` steps or `Rank::fail`.
class FailedCheckCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<detail::CheckFailed>(); }

  void observe(const Moment& moment) override {
    const auto* failed = moment.event.as<detail::CheckFailed>();
    if (failed == nullptr) return;
    // A failed ASSERT makes its rank return early, and leaves the others waiting.
    incidents_.add("check_failed", Severity::error, Verdict::Role::cause_of_stall,
                   moment.job.site(moment.event.rank, failed->site, std::string(failed->message)),
                   moment.order);
  }

  void conclude(const JobState&, std::vector<Verdict>& verdicts) override {
    incidents_.conclude(verdicts);
  }

 private:
  Incidents incidents_;
};

}  // namespace

std::unique_ptr<Check> make_failed_check_check(const Options&) {
  return std::make_unique<FailedCheckCheck>();
}

}  // namespace ranksim::harness
