#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/model/faults.hpp"
#include "core/support/text.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Start = Fault::Start;

std::string why_unfired(const Fault& fault, const JobState& job, Duration end,
                        std::uint64_t events) {
  const Fault::Terms& terms = fault.terms();
  if (terms.kind == Fault::Kind::random) return "the run gave none of its picks a chance";
  const Start start = terms.start.value_or(Start{Start::Kind::at, 0});
  if (start.kind == Start::Kind::at) {
    if (Duration(start.value) > end) return "the run ended at " + format_duration(end);
  } else if (start.kind == Start::Kind::at_event) {
    if (std::cmp_greater(start.value, events)) return fmt::format("the run had {} events", events);
  } else {
    std::vector<int> ranks = ranks_hit_by(fault, job.options());
    if (type_of(fault).takes(FaultKey::from)) ranks = {terms.ranks[0]};
    std::int64_t calls = 0;
    for (int rank = 0; rank < job.size(); ++rank) {
      if (ranks.empty() || is_among(rank, ranks))
        calls = std::max(calls, job.rank(rank).calls_made);
    }
    if (calls < start.value) {
      if (calls == 0) return "no call was made by its ranks";
      return fmt::format("{} made {} {}", ranks.empty() ? "the ranks" : format_ranks(ranks),
                         ranks.size() == 1 ? "only" : "at most", count_of(calls, "call"));
    }
  }
  switch (terms.kind) {
    case Fault::Kind::corrupt:
      return fmt::format("from then on, rank {} sent no tensor data straight to rank {}",
                         terms.ranks[0], terms.ranks[1]);
    case Fault::Kind::nan:
      return fmt::format("from then on, rank {} gave no call an input of floats", terms.ranks[0]);
    case Fault::Kind::reset: return "from then on, the two had no connection";
    default: return "its rank had ended by then, or never sent anything in that call";
  }
}

/// `unfired_fault`: the run has not tested what it was meant to.
class UnfiredFaultCheck final : public Check {
 public:
  void observe(const Moment& moment) override {
    end_ = moment.event.time;
    events_ = moment.order + 1;
    is_last_attempt_ = moment.event.as<JobRestarted>() == nullptr;
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    if (!is_last_attempt_) return;
    const std::vector<Fault>& faults = job.options().faults;
    std::set<std::size_t> fired;
    for (const FiredFault& each : job.faults().all()) fired.insert(each.origin);
    for (std::size_t origin = 0; origin < faults.size(); ++origin) {
      if (fired.contains(origin)) continue;
      const Fault& fault = faults[origin];
      Finding finding{.kind = "unfired_fault",
                      .message = fmt::format("{} never fired: {}", fault.to_string(),
                                             why_unfired(fault, job, end_, events_)),
                      .severity = Severity::warning,
                      .sites = {{no_rank, fault.terms().file, fault.terms().line}}};
      verdicts.push_back({.finding = std::move(finding), .order = events_ + origin});
    }
  }

 private:
  Duration end_{};
  std::uint64_t events_ = 0;
  bool is_last_attempt_ = true;
};

}  // namespace

std::unique_ptr<Check> make_unfired_fault_check(const Options& options) {
  return options.faults.empty() ? nullptr : std::make_unique<UnfiredFaultCheck>();
}

}  // namespace ranksim::harness
