#include "harness/checks/nondeterminism.hpp"

#include <fmt/core.h>

#include "core/support/text.hpp"
#include "harness/state/event_text.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

constexpr std::size_t steps_max = std::size_t{1} << 20U;
constexpr std::size_t marks_max = std::size_t{1} << 16U;

std::uint64_t advance(Digest& digest, const Event& event) {
  digest.add(event);
  return digest.so_far();
}

std::string describe_first(const Trail::Step& first, const Event& second) {
  if (first.rank == second.rank && first.kind == second.detail.index() && first.time == second.time)
    return "the first run had that event too, but with other values";
  return fmt::format("in the first run, {} {} instead, at {}",
                     first.rank == no_rank ? "the job" : fmt::format("rank {}", first.rank),
                     event_types.at(first.kind).phrase, format_duration(first.time));
}

/// `nondeterminism`: one seed gave two runs, so the program has an input that ranksim cannot see.
class NondeterminismCheck final : public Check {
 public:
  explicit NondeterminismCheck(const Trail& first_run) : first_run_(&first_run) {}

  void observe(const Moment& moment) override {
    const auto* stopped = moment.event.as<RunStopped>();
    is_interrupted_ = stopped != nullptr && stopped->reason == RunStopped::Reason::interrupted;
    if (verdict_ || is_interrupted_) return;
    const std::uint64_t digest = advance(digest_, moment.event);
    events_ = moment.order + 1;
    if (events_ <= first_run_->events() &&
        first_run_->digest_after(events_).value_or(digest) == digest)
      return;
    const bool is_exact = events_ <= steps_max;
    Finding finding{
        .kind = "nondeterminism",
        .message = fmt::format(
            "two runs of one seed first differ {} event {}, at {}",
            is_exact ? "in" : fmt::format("in the {} events up to", first_run_->stride()), events_,
            format_duration(moment.event.time)),
        .sites = {describe(moment.event, moment.job)}};
    if (const Trail::Step* const first = first_run_->step(events_))
      finding.message += "\n" + describe_first(*first, moment.event);
    if (is_exact && moment.event.rank != no_rank) finding.culprits = {moment.event.rank};
    verdict_ = {.finding = std::move(finding), .order = moment.order};
  }

  void conclude(const JobState&, std::vector<Verdict>& verdicts) override {
    if (verdict_) {
      // What else went wrong in a run that cannot be repeated may be its effect, so it goes first.
      verdicts.insert(verdicts.begin(), *std::move(verdict_));
    } else if (events_ < first_run_->events() && !is_interrupted_) {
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
  bool is_interrupted_ = false;
  std::optional<Verdict> verdict_;
};

}  // namespace

void Trail::observe(const Event& event) {
  last_ = advance(digest_, event);
  if (steps_.size() < steps_max)
    steps_.push_back(
        {last_, event.time, event.rank, static_cast<std::uint8_t>(event.detail.index())});
  if (++events_ % stride_ != 0) return;
  marks_.push_back(last_);
  if (marks_.size() < marks_max) return;
  for (std::size_t index = 0; index < marks_max / 2; ++index)
    marks_[index] = marks_[(2 * index) + 1];
  marks_.resize(marks_max / 2);
  stride_ *= 2;
}

std::optional<std::uint64_t> Trail::digest_after(std::uint64_t events) const {
  if (const Step* const kept = step(events)) return kept->digest;
  if (events == events_) return last_;
  if (events > events_ || events % stride_ != 0) return std::nullopt;
  return marks_[(events / stride_) - 1];
}

std::unique_ptr<Check> make_nondeterminism_check(const Trail& first_run) {
  return std::make_unique<NondeterminismCheck>(first_run);
}

}  // namespace ranksim::harness
