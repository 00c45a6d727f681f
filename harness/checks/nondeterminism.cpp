#include "harness/checks/nondeterminism.hpp"

#include <fmt/core.h>

#include "core/support/text.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

constexpr std::size_t marks_max = std::size_t{1} << 16U;

FindingSite site_of(const Moment& moment) {
  const Event& event = moment.event;
  const Ledger& ledger = moment.ledger;
  if (event.rank == no_rank) return {.rank = no_rank};
  const auto at = [&](Site site, std::string note) {
    return ledger.site(event.rank, site, std::move(note));
  };
  if (const auto* issued = event.as<CallIssued>())
    return at(issued->call->site, "issued " + ledger.call_name(*issued->call, issued->group));
  if (const auto* wait = event.as<WaitBegan>())
    return at(wait->site,
              wait->reason == WaitBegan::Reason::compute ? "began to compute" : "began to wait");
  if (const auto* access = event.as<TensorAccessed>()) return at(access->site, "used a tensor");
  if (const auto* output = event.as<OutputMade>())
    return at({}, "made the output " + quote(output->name));
  if (const auto* offered = event.as<ReplicaOffered>())
    return at(offered->site, "offered a replica");
  if (const auto* queried = event.as<StoreQueried>()) return at(queried->site, "queried the store");
  if (const auto* failed = event.as<CheckFailed>()) return at(failed->site, "failed a check");
  const std::optional<PendingCall>& call = ledger.rank(event.rank).last_call;
  return call ? at(call->site, "had last issued " + ledger.last_call_name(event.rank))
              : at({}, "had made no call");
}

/// `nondeterminism`: one seed gave two runs, so the program has an input that ranksim cannot see.
class NondeterminismCheck final : public Check {
 public:
  explicit NondeterminismCheck(const Trail& first_run) : first_run_(&first_run) {}

  void observe(const Moment& moment) override {
    if (verdict_) return;
    digest_.add(moment.event);
    const std::uint64_t digest = digest_.so_far();
    events_ = moment.order + 1;
    if (events_ <= first_run_->events() &&
        first_run_->digest_after(events_).value_or(digest) == digest)
      return;
    const std::uint64_t stride = first_run_->stride();
    Finding finding{
        .kind = "nondeterminism",
        .message = fmt::format("two runs of one seed first differ {} event {}, at {}",
                               stride == 1 ? "in" : fmt::format("in the {} events up to", stride),
                               events_, format_duration(moment.event.time)),
        .sites = {site_of(moment)}};
    if (stride == 1 && moment.event.rank != no_rank) finding.culprits = {moment.event.rank};
    verdict_ = {.finding = std::move(finding), .order = moment.order};
  }

  void conclude(const Ledger&, std::vector<Verdict>& verdicts) override {
    if (verdict_) {
      verdicts.push_back(*std::move(verdict_));
    } else if (events_ < first_run_->events()) {
      verdicts.push_back(
          {.finding = {.kind = "nondeterminism",
                       .message = fmt::format("two runs of one seed had {} and {} events",
                                              first_run_->events(), events_)},
           .order = events_});
    }
  }

 private:
  const Trail* first_run_;
  Digest digest_;
  std::uint64_t events_ = 0;
  std::optional<Verdict> verdict_;
};

}  // namespace

void Trail::observe(const Event& event) {
  digest_.add(event);
  last_ = digest_.so_far();
  if (++events_ % stride_ != 0) return;
  marks_.push_back(last_);
  if (marks_.size() < marks_max) return;
  for (std::size_t index = 0; index < marks_max / 2; ++index)
    marks_[index] = marks_[(2 * index) + 1];
  marks_.resize(marks_max / 2);
  stride_ *= 2;
}

std::optional<std::uint64_t> Trail::digest_after(std::uint64_t events) const {
  if (events == events_) return last_;
  if (events > events_ || events % stride_ != 0) return std::nullopt;
  return marks_[(events / stride_) - 1];
}

std::unique_ptr<Check> make_nondeterminism_check(const Trail& first_run) {
  return std::make_unique<NondeterminismCheck>(first_run);
}

}  // namespace ranksim::harness
