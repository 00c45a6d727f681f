#include <fmt/core.h>

#include "core/model/options.hpp"
#include "core/support/text.hpp"
#include "harness/checks/table.hpp"
#include "harness/diagnosis/inquiry.hpp"
#include "harness/state/settings.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// What the first of `ranks` that keeps reading one key finds there. Empty if none does.
std::string describe_polling(const std::vector<int>& ranks, const KeyState& keys) {
  for (const int rank : ranks) {
    const KeyState::Polling* const polling = keys.polling(rank);
    if (polling == nullptr) continue;
    const KeyRecord* const key = keys.find(polling->key);
    return fmt::format("\nrank {} has read the key {} {} times in a row; {}", rank,
                       KeyState::name_of(polling->key.second), polling->reads,
                       key == nullptr
                           ? "it is absent"
                           : fmt::format("it holds {}\n{}", key->quoted_value, key->history()));
  }
  return {};
}

std::string describe_budget(RunStopped::Reason reason, const Moment& moment) {
  const Options& options = moment.job.options();
  if (reason == RunStopped::Reason::interrupted)
    return format_duration(moment.event.time) + ", when the run was interrupted";
  if (reason == RunStopped::Reason::nothing_can_move)
    return "292 years of virtual time, the limit of the clock";
  if (reason == RunStopped::Reason::event_limit)
    return fmt::format("{} events (limits.events)", event_budget(options));
  return fmt::format("{}{} (limits.time)", format_duration(options.limits.time),
                     is_real(options) ? "" : " of virtual time");
}

Finding describe_spin(int spinner, const WaitGraph& wait_graph, const JobState& job) {
  const Options& options = job.options();
  Finding finding{
      .kind = "limit",
      .message = fmt::format("rank {} ran for {} of real time without a call to ranksim", spinner,
                             format_duration(patience_of(options))),
      .victims = wait_graph.all_in(WaitGraph::State::blocked),
      .help = fmt::format("{}; if it is only slow, raise --patience or limits.patience",
                          is_real(options) ? "look for a loop or a lock that never ends"
                                           : "ranks share a thread, so a loop or a lock that waits "
                                             "for another never ends"),
      .waits = wait_graph.waiting_ranks()};
  for (FindingSite site : wait_graph.sites) {
    if (site.rank == spinner) {
      finding.culprits = {spinner};
      if (site.line == 0) site.note = "had made no call";
    }
    if (site.rank == spinner || is_among(site.rank, finding.victims))
      finding.sites.push_back(std::move(site));
  }
  return finding;
}

/// `limit`: the run was still moving when a budget ran out, or it was interrupted.
class LimitCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<RunStopped>(); }

  void observe(const Moment& moment) override {
    const auto* stopped = moment.event.as<RunStopped>();
    const JobState& job = moment.job;
    if (!is_at_a_limit(*stopped, job)) return;
    const WaitGraph wait_graph = WaitGraph::of(job, moment.event.time);
    if (stopped->reason == RunStopped::Reason::spinning) {
      verdict_ = {.finding = describe_spin(stopped->spinner, wait_graph, job),
                  .order = moment.order};
      return;
    }
    Finding finding{.kind = "limit", .sites = wait_graph.sites};
    std::vector<int> unfinished;
    for (const FindingSite& site : finding.sites) {
      const RankRecord& record = job.rank(site.rank);
      if (record.lost_to) continue;
      unfinished.push_back(site.rank);
      // A rank that is in a call is most likely waiting for the one that loops.
      if (!record.wait || record.wait->reason != WaitBegan::Reason::call)
        finding.culprits.push_back(site.rank);
    }
    if (unfinished.empty()) unfinished = wait_graph.all_in(WaitGraph::State::lost);
    if (finding.culprits.empty()) finding.culprits = unfinished;
    finding.victims = without(unfinished, finding.culprits);
    finding.message = fmt::format("{} had not ended after {}{}", format_ranks(unfinished),
                                  describe_budget(stopped->reason, moment),
                                  describe_polling(finding.culprits, job.keys()));
    if (stopped->reason == RunStopped::Reason::interrupted)
      finding.help = "with a shorter timeout, a hang ends by itself and is diagnosed";
    if (stopped->reason == RunStopped::Reason::nothing_can_move)
      finding.help = "look for a duration that is far too long, or in the wrong unit";
    if (std::optional<Finding> cause = diagnose_polling(wait_graph, job)) {
      cause->message += "\nafter it, " + finding.message;
      cause->sites.insert(cause->sites.end(), finding.sites.begin(), finding.sites.end());
      cause->victims = without(unfinished, cause->culprits);
      finding = *std::move(cause);
    }
    finding.waits = wait_graph.waiting_ranks();
    verdict_ = {.finding = std::move(finding), .order = moment.order};
  }

  void conclude(const JobState&, std::vector<Verdict>& verdicts) override {
    if (verdict_) verdicts.push_back(*std::move(verdict_));
  }

 private:
  std::optional<Verdict> verdict_;
};

}  // namespace

std::unique_ptr<Check> make_limit_check(const Options&) { return std::make_unique<LimitCheck>(); }

}  // namespace ranksim::harness
