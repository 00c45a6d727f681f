#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <map>
#include <ranksim/range.hpp>
#include <set>

#include "harness/checks/makers.hpp"
#include "harness/checks/sampler/serving.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// What is known of a sampler, and of those that its rank makes in its place once it is gone: at
/// the same line, for the same size.
struct Sampler {
  std::optional<Serving> last;
  /// False after an error, when an epoch is rightly begun again.
  bool is_undisturbed = false;
  std::optional<Serving> first_padded;
  bool knows_padding = false;
  bool knows_dropped = false;
  bool is_alive = false;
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
  EventKinds interests() const override {
    return event_kinds<SamplesServed, RemainderAsked, SamplerGone, FailureRaised, Regrouped>();
  }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* served = event.as<SamplesServed>()) {
      note_serving(moment, *served);
    } else if (const auto* asked = event.as<RemainderAsked>()) {
      Sampler& sampler = sampler_of(event.rank, asked->sampler, asked->made_at, asked->size);
      (asked->kind == RemainderAsked::Kind::padding ? sampler.knows_padding
                                                    : sampler.knows_dropped) = true;
    } else if (const auto* gone = event.as<SamplerGone>()) {
      if (const auto entry = alive_.extract({event.rank, gone->sampler}))
        entry.mapped()->is_alive = false;
    } else if (event.as<FailureRaised>() != nullptr) {
      last_failure_ = moment.order;
      note_disturbance(event.rank);
    } else if (const auto* regrouped = event.as<Regrouped>()) {
      if (world_ != regrouped->group) last_regroup_ = moment.order;
      world_ = regrouped->group;
      note_disturbance(event.rank);
    }
  }

  void conclude(const Ledger& ledger, std::vector<Verdict>& verdicts) override {
    if (auto verdict = judge_leftovers(ledger)) verdicts.push_back(*std::move(verdict));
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
  /// The line, the size, and how many others of those were alive.
  using Origin = std::tuple<std::string, int, std::int64_t, int>;
  struct OpenPass {
    std::uint64_t begun_at;
    /// Oldest first.
    std::map<int, std::list<Serving>> by_share{};
  };

  Sampler& sampler_of(int rank, std::int64_t serial, Site made_at, std::int64_t size) {
    // Those that were made outside the ranks have no serial, and never go.
    if (serial == 0) return samplers_[rank][{made_at.file, made_at.line, size, -1}];
    Sampler*& known = alive_[{rank, serial}];
    for (int others = 0; known == nullptr; ++others) {
      Sampler& candidate = samplers_[rank][{made_at.file, made_at.line, size, others}];
      if (!std::exchange(candidate.is_alive, true)) known = &candidate;
    }
    return *known;
  }

  void note_disturbance(int rank) {
    if (!samplers_.contains(rank)) return;
    for (auto& [origin, sampler] : samplers_[rank]) sampler.is_undisturbed = false;
  }

  bool have_survivors_returned(const Ledger& ledger) const {
    for (int rank = 0; rank < ledger.size(); ++rank) {
      const RankRecord& record = ledger.rank(rank);
      const bool is_left_behind = record.lost_to && record.world != world_;
      if (!is_left_behind && (!record.has_ended || record.uncaught)) return false;
    }
    return true;
  }

  void note_serving(const Moment& moment, const SamplesServed& served) {
    const int rank = moment.event.rank;
    const Deal& deal = *served.deal;
    if (deal.size == 0) return;
    Serving serving{rank, deal, served.share, moment.ledger.site(rank, served.site, ""),
                    moment.order};
    Sampler& sampler = sampler_of(rank, served.sampler, served.made_at, deal.size);
    if (sampler.is_undisturbed && key_of(sampler.last->deal) == key_of(deal) &&
        sampler.last->share == served.share) {
      if (!deal.options.shuffle || deal.size == 1) return;
      serving.repeats = sampler.last->repeats + 1;
    }
    sampler.last = serving;
    sampler.is_undisturbed = true;
    if (!sampler.first_padded && deal.padding(served.share) > 0) sampler.first_padded = serving;
    if (!uneven_ && !deal.options.pad && deal.size % deal.replicas != 0) uneven_ = serving;

    const auto entry =
        open_.try_emplace({key_of(deal), serving.repeats}, OpenPass{moment.order}).first;
    auto& open = entry->second.by_share;
    open[served.share].push_back(std::move(serving));
    if (std::ssize(open) < deal.replicas) return;
    std::vector<Serving> pass;
    for (auto& [share, waiting] : open) {
      pass.push_back(std::move(waiting.front()));
      waiting.pop_front();
    }
    std::erase_if(open, [](const auto& each) { return each.second.empty(); });
    // Ranks may go through a pass that was cut short again, so its excuse stays.
    if (open.empty() && entry->second.begun_at > std::max(last_failure_, last_regroup_))
      open_.erase(entry);
    note_pass(std::move(pass));
  }

  void note_pass(std::vector<Serving> pass) {
    std::ranges::stable_sort(pass, {}, &Serving::rank);
    const Deal& deal = pass.front().deal;
    completed_.emplace(deal.size, deal.replicas);
    const auto epoch = static_cast<std::int64_t>(deal.epoch);
    Range& epochs = whole_epochs_.try_emplace(at_epoch_0(deal), Range{epoch, epoch}).first->second;
    if (epochs.end == epoch && epoch < INT64_MAX) ++epochs.end;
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

  static DealKey at_epoch_0(Deal deal) {
    deal.epoch = 0;
    return key_of(deal);
  }

  bool has_had_a_whole_pass(const Deal& deal) const {
    const auto epochs = whole_epochs_.find(at_epoch_0(deal));
    if (epochs == whole_epochs_.end()) return false;
    const auto epoch = static_cast<std::int64_t>(deal.epoch);
    return !deal.options.shuffle || (epoch >= epochs->second.begin && epoch < epochs->second.end);
  }

  /// Some programs change the seed, and not the epoch.
  static DealKey but_for_the_epoch(Deal deal) {
    deal.epoch = deal.options.seed = 0;
    return key_of(deal);
  }

  /// For each rank, the first since the last regroup that is in no pass. One that was asked for
  /// twice comes last.
  std::vector<Serving> first_leftovers() const {
    const auto precedence = [](const Serving& each) {
      return std::pair(each.repeats > 0, each.order);
    };
    std::map<int, const Serving*> by_rank;
    for (const auto& [key, open] : open_) {
      if (open.begun_at < last_regroup_) continue;
      for (const auto& [share, waiting] : open.by_share) {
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

  /// Unless all ranks ran to their end, and no error cut the pass short, a share that is missing
  /// proves nothing.
  std::optional<Verdict> judge_leftovers(const Ledger& ledger) const {
    bool is_complete = have_survivors_returned(ledger);
    const std::vector<Serving> leftovers = first_leftovers();
    if (std::ranges::count(leftovers, 0, &Serving::repeats) == 0) return std::nullopt;
    const Deal& deal = leftovers.front().deal;
    std::set<int> shares;
    bool do_deals_differ = false;
    for (const Serving& serving : leftovers) {
      shares.insert(serving.share);
      do_deals_differ |= key_of(serving.deal) != key_of(deal);
      is_complete &= open_.at({key_of(serving.deal), serving.repeats}).begun_at > last_failure_;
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
    if (is_whole && has_had_a_whole_pass(deal)) return explain_takers(latest);

    std::optional<Verdict> verdict = explain_takers(leftovers);
    if (!verdict) return std::nullopt;
    // Ranks that hold the missing shares have skipped this epoch.
    std::vector<int> skippers;
    for (const Serving& serving : latest) {
      if (!shares.contains(serving.share) && !ledger.rank(serving.rank).lost_to)
        skippers.push_back(serving.rank);
    }
    if (!skippers.empty()) verdict->finding.culprits = sorted_set(std::move(skippers));
    return verdict;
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
  /// By rank and serial.
  std::map<std::pair<int, std::int64_t>, Sampler*> alive_;
  /// By deal, and by how often its samplers had served it before.
  std::map<std::pair<DealKey, std::int64_t>, OpenPass> open_;
  /// The sizes and numbers of replicas that have had a whole pass.
  std::set<std::pair<std::int64_t, int>> completed_;
  /// The first consecutive epochs that have had one, so that it does not grow with the run.
  std::map<DealKey, Range> whole_epochs_;
  std::map<DealKey, Dropping> droppings_;
  std::optional<Verdict> same_order_;
  std::optional<Serving> uneven_;
  std::uint64_t last_failure_ = 0;
  std::uint64_t last_regroup_ = 0;
  GroupId world_ = world_id;
};

}  // namespace

std::unique_ptr<Check> make_sampler_check() { return std::make_unique<SamplerCheck>(); }

}  // namespace ranksim::harness
