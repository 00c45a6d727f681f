#include <fmt/core.h>

#include "core/rank/options.hpp"
#include "core/support/text.hpp"
#include "harness/checks/check.hpp"
#include "harness/ledger/standstill.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// `limit`: the run was still moving when a budget ran out.
class LimitCheck final : public Check {
 public:
  explicit LimitCheck(const Options& options) : options_(&options) {}

  void observe(const Moment& moment) override {
    const auto* stopped = moment.event.as<RunStopped>();
    if (stopped == nullptr || stopped->reason == RunStopped::Reason::nothing_can_move) return;

    const std::string budget =
        stopped->reason == RunStopped::Reason::time_limit
            ? fmt::format("{} of virtual time (limits.time)",
                          format_duration(options_->limits.time))
            : fmt::format("{} events (limits.events)", event_budget(*options_));
    Finding finding{.kind = "limit",
                    .sites = Standstill::of(moment.ledger, moment.event.time).sites};
    std::vector<int> unfinished;
    for (const FindingSite& site : finding.sites) {
      unfinished.push_back(site.rank);
      // A rank that is in a call is most likely waiting for the one that loops.
      const std::optional<Wait>& wait = moment.ledger.rank(site.rank).wait;
      if (!wait || wait->reason != WaitBegan::Reason::call) finding.culprits.push_back(site.rank);
    }
    if (finding.culprits.empty()) finding.culprits = unfinished;
    finding.message =
        fmt::format("{} had not ended after {}; look for endless polling, or raise the limit",
                    format_ranks(unfinished), budget);
    verdict_ = {.finding = std::move(finding), .order = moment.order};
  }

  void conclude(const Ledger&, std::vector<Verdict>& verdicts) override {
    if (verdict_) verdicts.push_back(*std::move(verdict_));
  }

 private:
  const Options* options_;
  std::optional<Verdict> verdict_;
};

}  // namespace

std::unique_ptr<Check> make_limit_check(const Options& options) {
  return std::make_unique<LimitCheck>(options);
}

}  // namespace ranksim::harness
