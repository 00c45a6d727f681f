#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

constexpr int slowness_min = 4;

/// Where one rank's time went.
struct TimeSheet {
  Duration in_pauses() const { return std::reduce(longest.begin(), longest.end()); }

  Duration mean_step() const { return computing / std::max<std::int64_t>(stretches, 1); }

  Duration computing{};
  Duration waiting{};
  std::int64_t stretches = 0;
  /// By the schedule, in its present wait.
  Duration held_back{};
  /// Its longest stretches of computing, ascending. They may be pauses or checkpoints, and so do
  /// not count against it.
  std::array<Duration, 3> longest{};
  Site longest_site{};
};

/// `straggler`: all ranks work, but one takes several times as long, step after step, and the job
/// spends most of its time waiting for it.
class StragglerCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<WaitEnded, HeldBack>(); }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (event.rank == no_rank) return;
    const std::optional<Wait>& wait = moment.job.rank(event.rank).wait;
    if (!wait) return;
    sheets_.resize(static_cast<std::size_t>(moment.job.size()));
    TimeSheet& sheet = sheets_[static_cast<std::size_t>(event.rank)];
    if (const auto* held = event.as<HeldBack>()) {
      if (!held->packets_to) sheet.held_back += held->duration;
      return;
    }
    const Duration length =
        std::max(event.time - wait->since - std::exchange(sheet.held_back, {}), Duration::zero());
    end_ = event.time;
    order_ = moment.order;
    if (wait->reason != WaitBegan::Reason::compute) {
      sheet.waiting += length;
      return;
    }
    sheet.computing += length;
    ++sheet.stretches;
    if (length <= sheet.longest.front()) return;
    if (length > sheet.longest.back()) sheet.longest_site = wait->site;
    sheet.longest.front() = length;
    std::ranges::sort(sheet.longest);
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    if (sheets_.size() < 2 || !job.all_returned()) return;
    RANKSIM_ASSERT(std::ssize(sheets_) == job.size());
    std::vector<TimeSheet> ranked = sheets_;
    const auto middle = ranked.begin() + ((std::ssize(ranked) - 1) / 2);
    std::ranges::nth_element(ranked, middle, {}, [](const TimeSheet& sheet) {
      return std::pair(sheet.computing, sheet.waiting);
    });
    const TimeSheet& usual = *middle;
    if (usual.computing == Duration::zero()) return;

    Finding finding{.kind = "straggler", .severity = Severity::warning};
    const Duration length = end_ - job.attempt_start();
    Duration slowest{};
    for (int rank = 0; rank < job.size(); ++rank) {
      const TimeSheet& sheet = sheets_[static_cast<std::size_t>(rank)];
      RANKSIM_ASSERT(sheet.in_pauses() <= sheet.computing);
      const Duration work = sheet.computing - sheet.in_pauses();
      // A rank with more steps, which are no slower, has another job, as a server has.
      if (sheet.mean_step() / slowness_min < usual.mean_step() ||
          work / slowness_min < usual.computing || usual.waiting < work / 2 ||
          work < (length - sheet.in_pauses()) / 2)
        continue;
      slowest = std::max(slowest, sheet.computing);
      finding.culprits.push_back(rank);
      finding.sites.push_back(job.site(rank, sheet.longest_site, "took longest here"));
    }
    if (finding.culprits.empty()) return;
    finding.message =
        fmt::format("{} held the job up, by computing for {} of its {}, where most ranks took {}",
                    format_ranks(finding.culprits), format_duration(slowest),
                    format_duration(length), format_duration(usual.computing));
    for (const FiredFault& fired : job.faults().all()) {
      if (fired.kind() == Fault::Kind::slow && fired.hits_among(finding.culprits) > 0)
        finding.faults.push_back(fired.fault);
    }
    verdicts.push_back({.finding = std::move(finding), .order = order_});
  }

 private:
  std::vector<TimeSheet> sheets_;
  Duration end_{};
  std::uint64_t order_ = 0;
};

}  // namespace

std::unique_ptr<Check> make_straggler_check(const Options&) {
  return std::make_unique<StragglerCheck>();
}

}  // namespace ranksim::harness
