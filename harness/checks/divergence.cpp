#include <fmt/core.h>

#include <algorithm>

#include "core/numerics/convert.hpp"
#include "core/support/assert.hpp"
#include "core/support/hash.hpp"
#include "core/support/text.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// `divergence`: the n-th tensors of one label that a group's members passed to `expect_replicated`
/// differ.
class DivergenceCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<ReplicaOffered>(); }

  void observe(const Moment& moment) override {
    const auto* offered = moment.event.as<ReplicaOffered>();
    const int rank = moment.event.rank;
    const Series series(offered->group, offered->label);
    const std::pair key(series, offers_made_[series][rank]++);
    Comparison& comparison = open_[key];
    if (comparison.sites.empty()) comparison.label = offered->label;
    comparison.is_of_hashes = offered->holders != 0;
    comparison.add(rank, offered->values, moment.order);
    comparison.sites.push_back(moment.job.site(rank, offered->site, ""));

    const int holders =
        offered->holders != 0 ? offered->holders : moment.job.members(offered->group).size();
    if (std::ssize(comparison.sites) < holders) return;
    if (comparison.samples.size() > 1) judge(comparison, moment.job.group_name(offered->group));
    open_.erase(key);
    const auto next = open_.lower_bound({series, 0});
    if (next == open_.end() || next->first.first != series) offers_made_.erase(series);
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    const bool all_returned = job.all_returned() && !job.has_any_failed();
    for (auto& [key, comparison] : open_) {
      const std::string& group_name = job.group_name(key.first.first);
      if (comparison.sites.size() == 1 && all_returned && !first_)
        note_lone_offer(comparison, group_name);
      judge(comparison, group_name);
    }
    if (first_) verdicts.push_back(*std::move(first_));
  }

  void forget(GroupId group) override {
    auto entry = offers_made_.lower_bound({group, ""});
    while (entry != offers_made_.end() && entry->first.first == group)
      entry = offers_made_.erase(entry);
  }

 private:
  using Series = std::pair<GroupId, std::string>;

  struct Comparison {
    void add(int rank, const TensorValues& values, std::uint64_t order) {
      const std::uint64_t hash = hash_fields(values.dtype, hash_bytes(std::as_bytes(values.shape)),
                                             hash_bytes(values.bytes));
      std::vector<int>& holders = holders_by_hash[hash];
      holders.push_back(rank);
      offers.emplace_back(rank, order);
      if (holders.size() > 1 || samples.size() == 2) return;
      samples.push_back({.rank = rank,
                         .dtype = values.dtype,
                         .shape = {values.shape.begin(), values.shape.end()},
                         .bytes = {values.bytes.begin(), values.bytes.end()}});
      first_differed = order;
    }

    std::string label;
    bool is_of_hashes = false;
    std::map<std::uint64_t, std::vector<int>> holders_by_hash;
    /// The first two that differ, to show where.
    std::vector<Output> samples;
    std::uint64_t first_differed = 0;
    /// Each rank and the index of its event, in order.
    std::vector<std::pair<int, std::uint64_t>> offers;
    std::vector<FindingSite> sites;
  };

  static std::string first_difference(const Output& left, const Output& right) {
    if (left.dtype != right.dtype || left.shape != right.shape) {
      return fmt::format("it is {} {} on rank {} but {} {} on rank {}", name_of(left.dtype),
                         format_list(left.shape), left.rank, name_of(right.dtype),
                         format_list(right.shape), right.rank);
    }
    const auto byte = std::ranges::mismatch(left.bytes, right.bytes).in1 - left.bytes.begin();
    RANKSIM_ASSERT(left.bytes.size() == right.bytes.size() && byte < std::ssize(left.bytes));
    const std::int64_t element = byte / size_of(left.dtype);
    const auto value_in = [&](const Output& sample) {
      return format_scalar(
          to_scalar(sample.bytes.data() + (element * size_of(left.dtype)), left.dtype));
    };
    return fmt::format("element {} is {} on rank {} but {} on rank {}", element, value_in(left),
                       left.rank, value_in(right), right.rank);
  }

  /// A check that compared nothing must not pass.
  void note_lone_offer(const Comparison& comparison, const std::string& group_name) {
    const int rank = comparison.sites.front().rank;
    first_ = {
        .finding = {.kind = "unmatched_call",
                    .message = fmt::format("rank {} expected a tensor to be replicated across {}, "
                                           "but no other rank offered one of the same label, {}",
                                           rank, group_name, quote(comparison.label)),
                    .culprits = {rank},
                    .sites = comparison.sites},
        .order = UINT64_MAX};
  }

  /// Replicas that have diverged once stay so, and only the first time is news.
  void judge(Comparison& comparison, const std::string& group_name) {
    if (comparison.samples.size() < 2 || (first_ && first_->order < comparison.first_differed))
      return;
    RANKSIM_ASSERT(comparison.holders_by_hash.size() >= 2);
    RANKSIM_ASSERT(comparison.offers.size() == comparison.sites.size());
    Sides sides;
    sides.reserve(comparison.holders_by_hash.size());
    for (auto& [hash, holders] : comparison.holders_by_hash) sides.push_back({std::move(holders)});
    const auto& [lower, higher] =
        std::ranges::minmax(comparison.samples[0], comparison.samples[1], {}, &Output::rank);
    const std::string subject = comparison.label.empty() ? "a tensor" : quote(comparison.label);
    first_ = {.finding = {.kind = "divergence",
                          .message = fmt::format("{} should be the same across {}, but {}", subject,
                                                 group_name, first_difference(lower, higher)),
                          .culprits = outvoted(sides),
                          .sites = std::move(comparison.sites)},
              .order = comparison.first_differed};
    // The culprit may have offered its copy before there was another to differ from.
    const auto culprits_offer = std::ranges::find_if(comparison.offers, [&](auto offer) {
      return is_among(offer.first, first_->finding.culprits);
    });
    RANKSIM_ASSERT(culprits_offer != comparison.offers.end());
    first_->finding.event = culprits_offer->second + 1;
    if (!comparison.is_of_hashes) return;
    first_->finding.message =
        fmt::format("{} should be the same on its replicas, but differs between ranks {} and {}",
                    comparison.label, lower.rank, higher.rank);
    first_->finding.help = "reduce the gradient over its replicas before the step";
  }

  /// By rank, since all members were last level.
  std::map<Series, std::map<int, std::int64_t>> offers_made_;
  std::map<std::pair<Series, std::int64_t>, Comparison> open_;
  std::optional<Verdict> first_;
};

}  // namespace

std::unique_ptr<Check> make_divergence_check(const Options&) {
  return std::make_unique<DivergenceCheck>();
}

}  // namespace ranksim::harness
