#include <fmt/core.h>

#include <utility>

#include "core/model/remark.hpp"
#include "core/support/text.hpp"
#include "harness/checks/table.hpp"
#include "harness/state/settings.hpp"

namespace ranksim::harness {
namespace {

/// `rank_lost`: a rank's own process died, or was stuck, and not by a fault. Unlike a fault, that
/// fails the run even if the others survive it.
class AccidentCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<detail::RankLost>(); }

  void observe(const Moment& moment) override {
    const JobState& job = moment.job;
    const std::string& accident = job.faults()[moment.event.as<detail::RankLost>()->fault].accident;
    if (accident.empty()) return;

    const int rank = moment.event.rank;
    if (!verdict_) {
      verdict_ = {{.kind = "rank_lost",
                   .message = fmt::format("the process of rank {} {}", rank, accident),
                   .help = help_for(job.options())},
                  Verdict::Role::cause_of_stall,
                  moment.order};
      first_accident_ = accident;
    } else if (accident != first_accident_ && !std::exchange(has_told_another_, true)) {
      verdict_->finding.message += fmt::format("\nthen that of rank {} {}", rank, accident);
    }
    verdict_->finding.culprits.push_back(rank);
    verdict_->finding.sites.push_back(last_seen(rank, job));
  }

  void hear(const detail::Remark& remark, std::uint64_t order, const JobState&) override {
    if (remark.as<detail::ProcessStarted>() != nullptr) {
      endings_[remark.rank] = {};
    } else if (remark.as<detail::ProcessDismissed>() != nullptr) {
      endings_.erase(remark.rank);
    } else if (const auto* cut = remark.as<detail::ProcessCutShort>()) {
      endings_[remark.rank] = cut->site;
      first_cut_ = std::min(first_cut_, order);
    }
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    if (first_cut_ != UINT64_MAX && job.all_returned()) judge_endings(job, verdicts);
    if (!verdict_) return;
    verdict_->finding.culprits = sorted_set(verdict_->finding.culprits);
    verdicts.push_back(*verdict_);
  }

 private:
  /// Some scripts end that way on every rank. If only some do, they have skipped the rest.
  void judge_endings(const JobState& job, std::vector<Verdict>& verdicts) const {
    std::map<std::string, std::vector<int>> by_line;
    bool has_any_run_on = false;
    Finding finding{.kind = "rank_lost",
                    .help = "if its work is done there, call destroy_process_group first"};
    for (const auto& [rank, site] : endings_) {
      has_any_run_on |= !site;
      if (!site) continue;
      by_line[format_site(*site)].push_back(rank);
      finding.culprits.push_back(rank);
      finding.sites.push_back(job.site(rank, *site, "left here"));
    }
    if (!has_any_run_on) {
      finding.culprits = outvoted(sides_of(by_line));
      if (finding.culprits.size() == endings_.size()) return;
    }
    if (finding.culprits.empty()) return;
    finding.message = fmt::format("{} left by os._exit(0), at a line where the others did not",
                                  detail::format_ranks(finding.culprits));
    verdicts.push_back({.finding = std::move(finding), .order = first_cut_});
  }

  static std::string help_for(const Options& options) {
    return is_real(options)
               ? "look at that rank's output, or run it in the emulator, under a debugger"
               : "look at that rank's output, and at what it was doing or waiting for";
  }

  static FindingSite last_seen(int rank, const JobState& job) {
    const RankRecord& record = job.rank(rank);
    if (record.wait)
      return job.site(rank, record.wait->site, is_real(job.options()) ? "died here" : "was here");
    if (!record.last_call) return job.site(rank, {}, "died before its first call");
    return job.site(rank, record.last_call->site, "died after " + job.last_call_name(rank));
  }

  std::optional<Verdict> verdict_;
  std::string first_accident_;
  bool has_told_another_ = false;
  /// For each rank that is a process: where it was cut short, if it was.
  std::map<int, std::optional<Site>> endings_;
  std::uint64_t first_cut_ = UINT64_MAX;
};

}  // namespace

std::unique_ptr<Check> make_accident_check(const Options&) {
  return std::make_unique<AccidentCheck>();
}

}  // namespace ranksim::harness
