#include "harness/checks/sampler/tally.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace ranksim::harness {
namespace {

using namespace detail;

constexpr std::size_t samples_shown_max = 6;
constexpr std::int64_t samples_tallied_max = std::int64_t{1} << 25U;

}  // namespace

Samples Samples::of(std::vector<std::int64_t> indices) {
  std::ranges::sort(indices);
  indices.erase(std::ranges::unique(indices).begin(), indices.end());
  Samples samples;
  for (const std::int64_t index : indices) samples.add(index, index + 1);
  return samples;
}

void Samples::add(std::int64_t begin, std::int64_t end) {
  count += end - begin;
  for (; begin < end && first.size() < samples_shown_max; ++begin) first.push_back(begin);
}

std::string Samples::as_subject() const {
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

std::optional<Tally> tally(std::span<const Serving> servings) {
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

}  // namespace ranksim::harness
