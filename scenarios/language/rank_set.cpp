#include "scenarios/language/rank_set.hpp"

#include <algorithm>

#include "core/model/quantity.hpp"
#include "core/support/text.hpp"

namespace ranksim::scenarios {
namespace {

using namespace detail;

constexpr std::string_view ranks_example = "ranks such as 3, 2-5, all or [0, 4-7]";

Range read_range(Value item, std::string_view text, int world_size) {
  const std::size_t dash = text.find('-', 1);
  const auto first = parse_signed(text.substr(0, dash));
  const auto last = dash == std::string_view::npos ? first : parse_signed(text.substr(dash + 1));
  if (!first || !last || *first > *last) item.expected(ranks_example);
  if (*first < 0 || *last >= world_size)
    item.expected(fmt::format("ranks from 0 to {}", world_size - 1));
  return {*first, *last + 1};
}

/// "1,024" may be one rank or two.
void require_unambiguous(Value item, int world_size) {
  const std::string& text = item.text();
  const std::optional<std::int64_t> one = parse_signed(text);
  const bool may_be_one = one && (*one < world_size || text.find(",0") != std::string::npos);
  if (text.find(',') == std::string::npos || !may_be_one) return;
  refuse(item.site(), "{}: {} may be one rank or several; write {}, or a space after each comma",
         printable(item.name()), quote(text), *one);
}

}  // namespace

RankSet::RankSet(Value value, int world_size) {
  for (const Value& item : value.one_or_more()) add(item, world_size);
  std::ranges::sort(ranges_, {}, &Range::begin);
  const auto overlap = std::ranges::adjacent_find(
      ranges_, [](const Range& left, const Range& right) { return right.begin < left.end; });
  if (overlap != ranges_.end())
    refuse(value.site(), "{}: rank {} is there twice", printable(value.name()), overlap[1].begin);
  for (const Range& range : ranges_) size_ += range.length();
}

void RankSet::add(Value item, int world_size) {
  if (!item.node().is(Node::Kind::scalar)) item.expected(ranks_example);
  if (item.is_word("all")) {
    ranges_.push_back({0, world_size});
    return;
  }
  require_unambiguous(item, world_size);
  const std::string_view text = item.text();
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(',', begin), text.size());
    ranges_.push_back(read_range(item, trim(text.substr(begin, end - begin)), world_size));
    begin = end + 1;
  }
}

RankSet RankSet::all(int world_size) {
  RankSet set;
  set.ranges_.push_back({0, world_size});
  set.size_ = world_size;
  return set;
}

RankSet RankSet::operator&(const RankSet& other) const {
  const bool is_shorter = ranges_.size() < other.ranges_.size();
  const std::vector<Range>& longer = is_shorter ? other.ranges_ : ranges_;
  RankSet both;
  for (const Range& range : is_shorter ? ranges_ : other.ranges_) {
    for (auto met = std::ranges::upper_bound(longer, range.begin, {}, &Range::end);
         met != longer.end() && met->begin < range.end; ++met) {
      both.ranges_.push_back({std::max(range.begin, met->begin), std::min(range.end, met->end)});
      both.size_ += both.ranges_.back().length();
    }
  }
  return both;
}

bool RankSet::contains(int rank) const {
  const auto range = std::ranges::upper_bound(ranges_, rank, {}, &Range::end);
  return range != ranges_.end() && range->begin <= rank;
}

std::vector<int> RankSet::expand() const {
  std::vector<int> ranks;
  ranks.reserve(static_cast<std::size_t>(size_));
  for (const Range& range : ranges_) {
    for (auto rank = static_cast<int>(range.begin); rank < range.end; ++rank) ranks.push_back(rank);
  }
  return ranks;
}

void RankTally::add(std::int64_t ranks, Site site) {
  constexpr std::int64_t total_max = 8'000'000;
  total_ += ranks;
  if (total_ > total_max)
    refuse(site, "{}: together they name more than the limit of {} ranks", key_, total_max);
}

}  // namespace ranksim::scenarios
