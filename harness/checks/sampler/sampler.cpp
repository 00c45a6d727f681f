#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "harness/checks/makers.hpp"
#include "harness/checks/sampler/serving.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// What is known of the samplers that one rank makes at one line, for one size.
struct Sampler {
  std::optional<Serving> last;
  /// False after an error, when an epoch is rightly begun again.
  bool is_undisturbed = false;
  std::optional<Serving> first_padded;
  bool knows_padding = false;
  bool knows_dropped = false;
};

/// The samples that drop_last has left out of every epoch so far.
struct Dropping {
  Deal latest;
  std::vector<std::int64_t> samples;
};

/// `sampler`: samples were repeated or lost.
///
/// Servings are matched by what they hold, and not by when or where they were made: a *pass* is one
/// serving of each share of one deal. A program that is right completes every pass that it begins,
/// once for each rank that reads the same data, so what is left over at the end has gone wrong.
class SamplerCheck final : public Check {
 public:
  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* served = event.as<SamplesServed>()) {
      note_serving(moment, *served);
    } else if (const auto* asked = event.as<RemainderAsked>()) {
      Sampler& sampler = sampler_of(event.rank, asked->made_at, asked->size);
      (asked->kind == RemainderAsked::Kind::padding ? sampler.knows_padding
                                                    : sampler.knows_dropped) = true;
    } else if (event.as<FailureRaised>() != nullptr || event.as<Regrouped>() != nullptr) {
      was_disturbed_ = true;
      if (!samplers_.contains(event.rank)) return;
      for (auto& [origin, sampler] : samplers_[event.rank]) sampler.is_undisturbed = false;
    }
  }

  void conclude(const Ledger& ledger, std::vector<Verdict>& verdicts) override {
    if (auto verdict = judge_leftovers(ledger.all_returned() && !was_disturbed_))
      verdicts.push_back(*std::move(verdict));
    if (same_order_) verdicts.push_back(*same_order_);
    judge_padding(verdicts);
    judge_dropping(verdicts);
  }

  void add_evidence(Verdict& error) const override {
    if (!uneven_ || uneven_->order > error.order || !is_out_of_step(error.finding)) return;
    const Deal& deal = uneven_->deal;
    error.finding.message += fmt::format(
        "\nbefore that, a sampler without padding served shares of {} and of {} samples",
        deal.length(0), deal.length(deal.replicas - 1));
  }

 private:
  using Origin = std::tuple<std::string, int, std::int64_t>;
  /// By share, oldest first.
  using OpenPass = std::map<int, std::list<Serving>>;

  Sampler& sampler_of(int rank, Site made_at, std::int64_t size) {
    return samplers_[rank][{made_at.file, made_at.line, size}];
  }

  void note_serving(const Moment& moment, const SamplesServed& served) {
    const int rank = moment.event.rank;
    const Deal& deal = *served.deal;
    if (deal.size == 0) return;
    Serving serving{rank, deal, served.share, moment.ledger.site(rank, served.site, ""),
                    moment.order};
    Sampler& sampler = sampler_of(rank, served.made_at, deal.size);
    if (sampler.is_undisturbed && key_of(sampler.last->deal) == key_of(deal) &&
        sampler.last->share == served.share) {
      if (!deal.options.shuffle || deal.size == 1) return;
      serving.repeats = sampler.last->repeats + 1;
    }
    sampler.last = serving;
    sampler.is_undisturbed = true;
    if (!sampler.first_padded && deal.padding(served.share) > 0) sampler.first_padded = serving;
    if (!uneven_ && !deal.options.pad && deal.size % deal.replicas != 0) uneven_ = serving;

    const auto entry = open_.try_emplace({key_of(deal), serving.repeats}).first;
    OpenPass& open = entry->second;
    open[served.share].push_back(std::move(serving));
    if (std::ssize(open) < deal.replicas) return;
    std::vector<Serving> pass;
    for (auto& [share, waiting] : open) {
      pass.push_back(std::move(waiting.front()));
      waiting.pop_front();
    }
    std::erase_if(open, [](const auto& each) { return each.second.empty(); });
    if (open.empty()) open_.erase(entry);
    note_pass(std::move(pass));
  }

  void note_pass(std::vector<Serving> pass) {
    std::ranges::stable_sort(pass, {}, &Serving::rank);
    const Deal& deal = pass.front().deal;
    completed_.emplace(deal.size, deal.replicas);
    if (pass.front().repeats > 0 && !same_order_) same_order_ = explain_same_order(pass);
    if (deal.dropped() == 0) return;

    const auto [entry, is_new] =
        droppings_.try_emplace(but_for_the_epoch(deal), Dropping{deal, {}});
    Dropping& dropping = entry->second;
    if (!is_new && (dropping.samples.empty() || dropping.latest.order_key() == deal.order_key()))
      return;
    const SampleOrder order(deal);
    std::set<std::int64_t> left_out;
    for (std::int64_t place = deal.size - deal.dropped(); place < deal.size; ++place)
      left_out.insert(order[static_cast<std::uint64_t>(place)]);
    if (is_new) dropping.samples.assign(left_out.begin(), left_out.end());
    std::erase_if(dropping.samples, [&](auto sample) { return !left_out.contains(sample); });
    dropping.latest = deal;
  }

  /// Some programs change the seed, and not the epoch.
  static DealKey but_for_the_epoch(Deal deal) {
    deal.epoch = deal.options.seed = 0;
    return key_of(deal);
  }

  /// For each rank, the first that is in no pass. One that was asked for twice comes last.
  std::vector<Serving> first_leftovers() const {
    const auto precedence = [](const Serving& each) {
      return std::pair(each.repeats > 0, each.order);
    };
    std::map<int, const Serving*> by_rank;
    for (const auto& [key, open] : open_) {
      for (const auto& [share, waiting] : open) {
        for (const Serving& serving : waiting) {
          const Serving*& first = by_rank[serving.rank];
          if (first == nullptr || precedence(serving) < precedence(*first)) first = &serving;
        }
      }
    }
    std::vector<Serving> leftovers;
    leftovers.reserve(by_rank.size());
    for (const auto& [rank, serving] : by_rank) leftovers.push_back(*serving);
    return leftovers;
  }

  template <class Select>
  std::vector<Serving> last_servings(Select is_wanted) const {
    std::vector<Serving> servings;
    for (const auto& [rank, samplers] : samplers_) {
      for (const auto& [origin, sampler] : samplers) {
        if (sampler.last && is_wanted(sampler)) servings.push_back(*sampler.last);
      }
    }
    return servings;
  }

  /// Unless all ranks ran to their end undisturbed, a share that is missing proves nothing.
  std::optional<Verdict> judge_leftovers(bool is_complete) const {
    const std::vector<Serving> leftovers = first_leftovers();
    if (std::ranges::count(leftovers, 0, &Serving::repeats) == 0) return std::nullopt;
    const Deal& deal = leftovers.front().deal;
    std::set<int> shares;
    bool do_deals_differ = false;
    for (const Serving& serving : leftovers) {
      shares.insert(serving.share);
      do_deals_differ |= key_of(serving.deal) != key_of(deal);
    }
    if (!is_complete && std::ssize(shares) < deal.replicas) return std::nullopt;
    if (do_deals_differ) return explain_disagreement(leftovers);

    // Where some shares have more takers than others, whole passes were made too. The last epoch
    // shows that, since each sampler's last serving is kept.
    const std::vector<Serving> latest = last_servings([&](const Sampler& each) {
      return but_for_the_epoch(each.last->deal) == but_for_the_epoch(deal);
    });
    std::set<std::pair<DealKey, int>> taken;
    for (const Serving& serving : latest) taken.emplace(key_of(serving.deal), serving.share);
    const bool is_whole =
        std::ssize(taken) == deal.replicas && taken.begin()->first == taken.rbegin()->first;
    return explain_takers(is_whole ? latest : leftovers);
  }

  void judge_padding(std::vector<Verdict>& verdicts) const {
    std::map<DealKey, std::vector<Serving>> unmasked;
    for (const auto& [rank, samplers] : samplers_) {
      for (const auto& [origin, sampler] : samplers) {
        if (!sampler.first_padded || sampler.knows_padding) continue;
        const Deal& deal = sampler.first_padded->deal;
        if (completed_.contains({deal.size, deal.replicas}))
          unmasked[key_of(deal)].push_back(*sampler.first_padded);
      }
    }
    for (const auto& [key, servings] : unmasked) verdicts.push_back(explain_padding(servings));
  }

  void judge_dropping(std::vector<Verdict>& verdicts) const {
    for (const auto& [key, dropping] : droppings_) {
      bool is_known = false;
      const std::vector<Serving> servings = last_servings([&](const Sampler& each) {
        const bool is_of_it = but_for_the_epoch(each.last->deal) == key;
        is_known |= is_of_it && each.knows_dropped;
        return is_of_it;
      });
      if (!dropping.samples.empty() && !servings.empty() && !is_known)
        verdicts.push_back(explain_dropping(servings, dropping.samples));
    }
  }

  std::map<int, std::map<Origin, Sampler>> samplers_;
  /// By deal, and by how often its samplers had served it before.
  std::map<std::pair<DealKey, std::int64_t>, OpenPass> open_;
  /// The sizes and numbers of replicas that have had a whole pass.
  std::set<std::pair<std::int64_t, int>> completed_;
  std::map<DealKey, Dropping> droppings_;
  std::optional<Verdict> same_order_;
  std::optional<Serving> uneven_;
  bool was_disturbed_ = false;
};

}  // namespace

std::unique_ptr<Check> make_sampler_check() { return std::make_unique<SamplerCheck>(); }

}  // namespace ranksim::harness
