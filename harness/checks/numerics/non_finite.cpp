#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/numerics/convert.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "harness/checks/table.hpp"
#include "harness/checks/training/spoilt_weights.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// Whether its infinities are all negative, as attention's masks are.
bool is_a_mask(const Call& call) {
  for (const Buffer& source : call.sources()) {
    for (std::int64_t index = 0; source.data != nullptr && index < source.count; ++index) {
      if (to_double(to_scalar(source.data + (index * size_of(call.dtype)), call.dtype)) == HUGE_VAL)
        return false;
    }
  }
  return true;
}

/// `non_finite`: the first call that a NaN or an infinity was brought into, and by whom. From there
/// it spreads, so later ones are no news. It is an error once it has reached a weight.
class NonFiniteCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<InputPoisoned, DataTaken>(); }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* poisoned = event.as<InputPoisoned>()) {
      poisoned_.try_emplace(event.rank, poisoned->fault);
    } else if (const auto* taken = event.as<DataTaken>()) {
      inspect(moment, taken->group, *taken->call);
    }
  }

  void hear(const Remark& remark, std::uint64_t order, const JobState&) override {
    weights_.hear(remark, order);
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    std::optional<Verdict> spoilt = weights_.verdict(job);
    if (!spoilt) {
      if (!bringers_.empty() && !job.allows("non_finite")) verdicts.push_back(verdict_on_call(job));
      return;
    }
    // Where no op is known, as on the CPU, the call that has spread it shows the rank.
    if (spoilt->finding.culprits.empty() && !bringers_.empty() && order_ <= spoilt->order) {
      Finding brought = verdict_on_call(job).finding;
      brought.message = spoilt->finding.message + "\n" + std::exchange(headline_, "");
      brought.severity = Severity::error;
      std::ranges::move(spoilt->finding.sites, std::back_inserter(brought.sites));
      spoilt->finding = std::move(brought);
    }
    verdicts.push_back(*std::move(spoilt));
  }

  void add_evidence(Verdict& error) const override {
    Finding& finding = error.finding;
    const bool may_branch = is_out_of_step(finding);
    const bool may_notice = finding.kind == "exception" || finding.kind == "check_failed" ||
                            finding.kind == "divergence";
    if (headline_.empty() || order_ > error.order || !(may_branch || may_notice)) return;
    finding.message += fmt::format("\nbefore that, {}{}", headline_,
                                   may_branch ? "; ranks may have branched on it" : "");
  }

 private:
  Verdict verdict_on_call(const JobState& job) {
    Finding finding{.kind = "non_finite", .severity = Severity::warning};
    for (const auto& [rank, site] : bringers_) {
      finding.culprits.push_back(rank);
      finding.sites.push_back(site);
      if (const auto fault = poisoned_.find(rank); fault != poisoned_.end())
        finding.faults.push_back(job.faults()[fault->second].fault);
    }
    headline_ = fmt::format("{} brought {} into {}", format_ranks(finding.culprits),
                            has_nan_ ? "a NaN" : "an infinity", call_name_);
    finding.message = fmt::format("{}\non rank {}, {}{}", headline_, finding.culprits.front(),
                                  finding.sites.front().note, before_);
    finding.victims = without(parties_, finding.culprits);
    // An infinity that is only passed on is often meant, as the best loss so far is.
    return {
        .finding = std::move(finding), .order = order_, .spoils_values = has_nan_ || is_reduced_};
  }

  void inspect(const Moment& moment, GroupId group, const Call& call) {
    if (!is_floating_point(call.dtype) || moment.may_overflow()) return;
    if (bringers_.empty() && std::isfinite(moment.largest_input())) return;
    const JobState& job = moment.job;
    const int rank = moment.event.rank;
    const CallKey key = CallKey::of(rank, job.summarise(call, group));
    const bool is_later = !bringers_.empty() && key != key_;
    if (is_later && !may_be_meant_) return;
    const double largest = moment.largest_input();
    if (is_later && !std::isnan(largest)) return;
    if (is_later) {
      before_ = fmt::format("\nbefore that, {} held an infinity", call_name_);
      bringers_.clear();
    }
    // An infinity is the usual "nothing" of a min or a max.
    const bool is_extreme = call.op == ReduceOp::min || call.op == ReduceOp::max;
    if (std::isfinite(largest) || (is_extreme && std::isinf(largest))) return;
    if (std::isinf(largest) && !call.type().reduces && is_a_mask(call)) return;

    if (bringers_.empty()) {
      key_ = key;
      order_ = moment.order;
      is_reduced_ = call.type().reduces;
      call_name_ = job.call_name(call, group);
      parties_ = key.is_transfer() ? std::vector{key.to} : sorted_set(job.members(group).expand());
    }
    has_nan_ |= std::isnan(largest);
    may_be_meant_ = may_be_meant_ && !has_nan_ && (!is_reduced_ || is_a_mask(call));
    const std::int64_t index = first_non_finite(call.sources(), call.dtype).value_or(0);
    const std::string& label = Access::state(call.read.front())->label;
    bringers_[rank] = job.site(
        rank, call.site,
        fmt::format(
            "element {} of {} is {}", index,
            label.empty() || call.read.size() > 1 ? "its input" : quote(label),
            format_scalar(to_scalar(element_at(call.sources(), call.dtype, index), call.dtype))));
  }

  SpoiltWeights weights_;
  CallKey key_;
  std::uint64_t order_ = 0;
  std::string call_name_;
  std::string headline_;
  std::vector<int> parties_;
  std::string before_;
  bool has_nan_ = false;
  bool is_reduced_ = false;
  /// A mask, or an infinity that is only passed on, must not hide a later NaN.
  bool may_be_meant_ = true;
  std::map<int, FindingSite> bringers_;
  std::map<int, std::size_t> poisoned_;
};

}  // namespace

std::unique_ptr<Check> make_non_finite_check(const Options&) {
  return std::make_unique<NonFiniteCheck>();
}

}  // namespace ranksim::harness
