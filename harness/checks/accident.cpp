#include <fmt/core.h>

#include "harness/checks/makers.hpp"
#include "harness/kinds.hpp"

namespace ranksim::harness {
namespace {

/// `rank_lost`: a rank's own process died, or was stuck, and not by a fault. Unlike a fault, that
/// fails the run even if the others survive it.
class AccidentCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<detail::RankLost>(); }

  void observe(const Moment& moment) override {
    const auto* lost = moment.event.as<detail::RankLost>();
    if (lost == nullptr) return;
    const Ledger& ledger = moment.ledger;
    const std::string& accident = ledger.faults()[lost->fault].accident;
    if (accident.empty()) return;

    const int rank = moment.event.rank;
    if (!verdict_) {
      verdict_ = {{.kind = "rank_lost",
                   .message = fmt::format("the process of rank {} {}", rank, accident),
                   .help = help_for(ledger.options())},
                  Verdict::Role::cause_of_stall,
                  moment.order};
    } else if (accident != first_accident_ && ++others_ == 1) {
      verdict_->finding.message += fmt::format("\nthen that of rank {} {}", rank, accident);
    }
    if (first_accident_.empty()) first_accident_ = accident;
    verdict_->finding.culprits.push_back(rank);
    verdict_->finding.sites.push_back(last_seen(rank, ledger));
  }

  void conclude(const Ledger&, std::vector<Verdict>& verdicts) override {
    if (!verdict_) return;
    verdict_->finding.culprits = sorted_set(verdict_->finding.culprits);
    verdicts.push_back(*verdict_);
  }

 private:
  static std::string help_for(const Options& options) {
    return is_real(options)
               ? "look at that rank's output, or run it in the emulator, under a debugger"
               : "look at that rank's output, and at what it was doing or waiting for";
  }

  static FindingSite last_seen(int rank, const Ledger& ledger) {
    const RankRecord& record = ledger.rank(rank);
    if (record.wait)
      return ledger.site(rank, record.wait->site,
                         is_real(ledger.options()) ? "died here" : "was here");
    if (!record.last_call) return ledger.site(rank, {}, "died before its first call");
    return ledger.site(rank, record.last_call->site, "died after " + ledger.last_call_name(rank));
  }

  std::optional<Verdict> verdict_;
  std::string first_accident_;
  int others_ = 0;
};

}  // namespace

std::unique_ptr<Check> make_accident_check() { return std::make_unique<AccidentCheck>(); }

}  // namespace ranksim::harness
