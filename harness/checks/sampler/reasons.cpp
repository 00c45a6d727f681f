#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/support/text.hpp"
#include "harness/checks/sampler/serving.hpp"

// The wording of the `sampler` findings: which samples, and why.
namespace ranksim::harness {
namespace {

using namespace detail;

/// Some samples of a data set: how many, and the first few.
struct Samples {
  static Samples of(const std::set<std::int64_t>& indices) {
    Samples samples;
    for (const std::int64_t index : indices) samples.add(index, index + 1);
    return samples;
  }

  /// They must come in ascending order.
  void add(std::int64_t begin, std::int64_t end) {
    constexpr std::size_t shown_max = 6;
    count += end - begin;
    for (; begin < end && first.size() < shown_max; ++begin) first.push_back(begin);
  }

  /// "sample 3 was", "samples 0 and 1 were" or "40 samples (0, 2, 5, ...) were".
  std::string as_subject() const {
    if (count == 1) return fmt::format("sample {} was", first.front());
    const bool is_whole = count == std::ssize(first);
    std::string list;
    for (const std::int64_t& index : first) {
      if (!list.empty()) list += is_whole && &index == &first.back() ? " and " : ", ";
      list += std::to_string(index);
    }
    return is_whole ? fmt::format("samples {} were", list)
                    : fmt::format("{} samples ({}, ...) were", count, list);
  }

  std::int64_t count = 0;
  std::vector<std::int64_t> first;
};

struct Tally {
  Samples repeated;
  Samples lost;
};

/// Deals the servings out again, without their padding. Equal servings count once, since ranks that
/// split a model between them read the same data. Nothing if that would take too much memory.
std::optional<Tally> tally(std::span<const Serving> servings) {
  constexpr std::int64_t samples_tallied_max = std::int64_t{1} << 25U;
  std::map<PartitionKey, std::pair<SamplePartition, std::set<int>>> shares_by_partition;
  std::int64_t size = 0;
  for (const Serving& serving : servings) {
    const auto entry = shares_by_partition.try_emplace(key_of(serving.partition), serving.partition,
                                                       std::set<int>());
    entry.first->second.second.insert(serving.share);
    size = std::max(size, serving.partition.size);
  }

  std::vector<std::int64_t> served;
  for (const auto& [key, dealt] : shares_by_partition) {
    const auto& [partition, shares] = dealt;
    if (partition.size > samples_tallied_max || std::ssize(served) > samples_tallied_max)
      return std::nullopt;
    const SampleOrder order(partition);
    for (const int share : shares) {
      const std::vector<std::int64_t> samples = order.share(partition, share);
      served.insert(served.end(), samples.begin(), samples.end() - partition.padding(share));
    }
  }

  std::ranges::sort(served);
  Tally result;
  std::int64_t next = 0;
  for (auto run = served.begin(); run != served.end();) {
    const std::int64_t sample = *run;
    const auto end = std::find_if(run, served.end(), [&](auto each) { return each != sample; });
    result.lost.add(next, sample);
    if (end - run > 1) result.repeated.add(sample, sample + 1);
    next = sample + 1;
    run = end;
  }
  result.lost.add(next, size);
  return result;
}

/// Evening out the shares is a warning, since it is often meant.
Verdict verdict_on(std::span<const Serving> servings, std::string message, std::string help,
                   Severity severity = Severity::error) {
  Verdict verdict{.finding = {.kind = "sampler",
                              .message = std::move(message),
                              .severity = severity,
                              .help = std::move(help)},
                  .order = std::ranges::max(servings, {}, &Serving::order).order};
  for (const Serving& serving : servings) verdict.finding.sites.push_back(serving.site);
  return verdict;
}

std::string describe(const SamplePartition& partition) {
  return fmt::format(
      "{} over {}{}", count_of(partition.size, "sample"), count_of(partition.replicas, "replica"),
      partition.options.shuffle ? fmt::format(", in epoch {}", partition.epoch) : "");
}

std::string describe(const std::optional<Tally>& counted) {
  if (!counted) return "samples were repeated or lost";
  std::string text;
  if (counted->repeated.count > 0) text = counted->repeated.as_subject() + " served more than once";
  if (counted->lost.count > 0)
    text += (text.empty() ? "" : ", and ") + counted->lost.as_subject() + " never served";
  return text;
}

std::vector<std::string> settings_of(const SamplePartition& partition) {
  const SamplerOptions& options = partition.options;
  return {fmt::format("size {}", partition.size),
          count_of(partition.replicas, "replica"),
          fmt::format("shuffle = {}", options.shuffle),
          fmt::format("seed {}", options.seed),
          fmt::format("epoch {}", partition.epoch),
          fmt::format("drop_last = {}", options.drop_last),
          fmt::format("pad = {}", options.pad),
          fmt::format("contiguous = {}", options.contiguous)};
}

/// Those of its settings that not all of the servings share.
std::string distinctive_settings(const SamplePartition& partition,
                                 const std::vector<bool>& differs) {
  const std::vector<std::string> settings = settings_of(partition);
  std::string text;
  for (std::size_t index = 0; index < settings.size(); ++index) {
    if (differs[index]) text += (text.empty() ? "" : ", ") + settings[index];
  }
  return text;
}

std::string format_shares(const std::vector<int>& shares) {
  return (shares.size() == 1 ? "share " : "shares ") + format_ranges(shares);
}

/// The first few shares that no rank took. There may be billions.
std::string format_untaken(const std::map<int, std::vector<int>>& takers, int replicas) {
  constexpr std::size_t listed_max = 1U << 20U;
  std::vector<int> untaken;
  for (int share = 0; share < replicas; ++share) {
    if (untaken.size() == listed_max) return format_shares(untaken) + " and more";
    if (!takers.contains(share)) untaken.push_back(share);
  }
  return format_shares(untaken);
}

}  // namespace

std::optional<Verdict> explain_disagreement(std::span<const Serving> servings) {
  const std::optional<Tally> counted = tally(servings);
  if (counted && counted->repeated.count == 0 && counted->lost.count == 0) return std::nullopt;

  const std::vector<std::string> first = settings_of(servings.front().partition);
  std::vector<bool> differs(first.size());
  std::map<PartitionKey, std::vector<Serving>> by_partition;
  for (const Serving& serving : servings) {
    by_partition[key_of(serving.partition)].push_back(serving);
    const std::vector<std::string> own = settings_of(serving.partition);
    for (std::size_t index = 0; index < own.size(); ++index)
      differs[index] = differs[index] || own[index] != first[index];
  }

  Sides sides;
  sides.reserve(by_partition.size());
  for (const auto& [key, side] : by_partition)
    sides.push_back({ranks_of(side), distinctive_settings(side.front().partition, differs)});
  Verdict verdict = verdict_on(
      servings, describe(counted) + ", because the ranks' samplers differ\n" + format_sides(sides),
      "");
  verdict.finding.culprits = outvoted(sides);
  return verdict;
}

std::optional<Verdict> explain_takers(std::span<const Serving> servings) {
  const SamplePartition& partition = servings.front().partition;
  std::map<int, std::vector<int>> takers;
  for (const Serving& serving : servings) takers[serving.share].push_back(serving.rank);
  const bool is_any_untaken = std::ssize(takers) < partition.replicas;
  std::size_t fewest = is_any_untaken ? 1 : SIZE_MAX;
  for (auto& [share, ranks] : takers) {
    ranks = sorted_set(std::move(ranks));
    fewest = std::min(fewest, ranks.size());
  }

  std::vector<Serving> crowded;
  std::ranges::copy_if(servings, std::back_inserter(crowded),
                       [&](const Serving& each) { return takers[each.share].size() > fewest; });
  const std::string crowding =
      crowded.empty()
          ? ""
          : fmt::format("\n{} all took share {}", format_ranks(takers[crowded.front().share]),
                        crowded.front().share);
  std::optional<Tally> counted = tally(is_any_untaken ? servings : crowded);
  std::string headline;
  if (is_any_untaken) {
    if (counted && counted->lost.count == partition.dropped()) return std::nullopt;
    headline = fmt::format("{} never served, because no rank took {} of {}",
                           counted ? counted->lost.as_subject() : "samples were",
                           format_untaken(takers, partition.replicas), describe(partition));
  } else {
    if (crowded.empty() || (counted && counted->lost.count == partition.size)) return std::nullopt;
    headline = fmt::format(
        "some samples were served more often than the rest, because not equally many ranks took "
        "each share of {}",
        describe(partition));
  }
  Verdict verdict =
      verdict_on(servings, headline + crowding,
                 "give each rank its own share, of as many as there are ranks that read");
  verdict.finding.culprits = ranks_of(crowded.empty() ? servings : crowded);
  return verdict;
}

Verdict explain_padding(std::span<const Serving> servings) {
  const SamplePartition& partition = servings.front().partition;
  const SampleOrder order(partition);
  std::set<std::int64_t> copies;
  for (const Serving& serving : servings) {
    const std::int64_t length = partition.length(serving.share);
    for (std::int64_t item = length - partition.padding(serving.share); item < length; ++item)
      copies.insert(order[partition.position(serving.share, item)]);
  }
  const std::vector<int> ranks = ranks_of(servings);
  Verdict verdict = verdict_on(
      servings,
      fmt::format("{} served {}, as padding for {}\nthe copies went to {}",
                  Samples::of(copies).as_subject(),
                  partition.replicas - partition.size > partition.size ? "more than once" : "twice",
                  describe(partition), format_ranks(ranks)),
      "leave the last padding() indices out of a metric, or set pad = false and reduce once",
      Severity::warning);
  verdict.finding.culprits = ranks;
  return verdict;
}

Verdict explain_dropping(std::span<const Serving> servings, const std::set<std::int64_t>& samples) {
  const SamplePartition& partition = servings.front().partition;
  return verdict_on(
      servings,
      fmt::format("{} never served, because drop_last leaves {} of {} out of each epoch "
                  "to make {} even",
                  Samples::of(samples).as_subject(), partition.dropped(), partition.size,
                  count_of(partition.replicas, "share")),
      "shuffle over more epochs, or set pad = false; if this is meant, ask for dropped()",
      Severity::warning);
}

Verdict explain_same_order(std::span<const Serving> servings) {
  const SamplePartition& partition = servings.front().partition;
  Verdict verdict = verdict_on(
      servings,
      fmt::format("every rank was served the same samples in the same order again, because the "
                  "sampler of {} was still at epoch {}",
                  count_of(partition.size, "sample"), partition.epoch),
      "call set_epoch before each epoch, and indices() once in it");
  verdict.finding.culprits = ranks_of(servings);
  return verdict;
}

}  // namespace ranksim::harness
