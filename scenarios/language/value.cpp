#include "scenarios/language/value.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/numerics/convert.hpp"
#include "core/support/quantity.hpp"
#include "core/support/text.hpp"

namespace ranksim::scenarios {
namespace {

using namespace detail;

constexpr std::string_view ranks_example = "ranks such as 3, 2-5, all or [0, 4-7]";

/// Insertions, deletions, changes and swaps of neighbours.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<std::size_t>> cost(from.size() + 1,
                                             std::vector<std::size_t>(to.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (std::size_t row = 1; row <= from.size(); ++row) {
    cost[row][0] = row;
    for (std::size_t column = 1; column <= to.size(); ++column) {
      const std::size_t change = from[row - 1] == to[column - 1] ? 0 : 1;
      std::size_t& best = cost[row][column];
      best = std::min({cost[row - 1][column] + 1, cost[row][column - 1] + 1,
                       cost[row - 1][column - 1] + change});
      if (row > 1 && column > 1 && from[row - 1] == to[column - 2] &&
          from[row - 2] == to[column - 1]) {
        best = std::min(best, cost[row - 2][column - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

void add_rank_range(const Value& value, std::string_view range, int world_size,
                    std::vector<int>& ranks) {
  const std::size_t dash = range.find('-', 1);
  const auto first = parse_whole<int>(trim(range.substr(0, dash)));
  const auto last =
      dash == std::string_view::npos ? first : parse_whole<int>(trim(range.substr(dash + 1)));
  if (!first || !last || *first > *last) value.expected(ranks_example);
  if (*first < 0 || *last >= world_size)
    value.expected(fmt::format("ranks from 0 to {}", world_size - 1));
  for (int rank = *first; rank <= *last; ++rank) ranks.push_back(rank);
}

}  // namespace

std::string suggest(std::string_view word, std::span<const std::string_view> known) {
  constexpr std::size_t compared_max = 64;
  const std::string lower = lowercase(word.substr(0, compared_max));
  const auto distance = [&](std::string_view candidate) { return edit_distance(lower, candidate); };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (nearest == known.end()) return "";
  if (distance(*nearest) <= std::max<std::size_t>(1, nearest->size() / 3)) {
    return fmt::format("; did you mean {}?", quote(*nearest));
  }
  return "; expected " + printable(format_choices(known));
}

bool Value::is_word(std::string_view word) const {
  return node_->is(Node::Kind::scalar) && lowercase(node_->text) == word;
}

void Value::expected(std::string_view what) const {
  refuse(site(), "{}: expected {}, got {}", printable(name_), what, node_->describe());
}

const std::string& Value::text() const {
  if (!node_->is(Node::Kind::scalar)) expected("some text");
  return node_->text;
}

bool Value::flag() const {
  if (is_word("true") || is_word("yes") || is_word("on")) return true;
  if (is_word("false") || is_word("no") || is_word("off")) return false;
  expected("true or false");
}

Scalar Value::number(std::string_view what) const {
  if (is_word("true") || is_word("false")) return flag();
  if (const auto number = parse_number(node_->text)) return *number;
  expected(what);
}

std::int64_t Value::integer(std::int64_t low, std::int64_t high) const {
  if (const auto number = parse_number(node_->text); number && can_hold(DType::int64, *number)) {
    const auto whole =
        std::visit([](auto exact) { return static_cast<std::int64_t>(exact); }, number->value);
    if (whole >= low && whole <= high) return whole;
  }
  using Range = std::numeric_limits<std::int64_t>;
  if (low == Range::min()) expected("a whole number of 64 bits");
  expected(high == Range::max() ? fmt::format("a whole number, {} or more", low)
                                : fmt::format("a whole number from {} to {}", low, high));
}

std::uint64_t Value::unsigned_integer() const {
  const auto number = parse_number(node_->text);
  if (!number || !can_hold(DType::uint64, *number)) expected("a whole number from 0 to 2^64 - 1");
  return std::visit([](auto exact) { return static_cast<std::uint64_t>(exact); }, number->value);
}

Duration Value::duration() const {
  const auto nanoseconds = parse_quantity(node_->text, Dimension::time);
  if (!nanoseconds) expected("a duration with a unit, such as 5ms (ns, us, ms, s, min, h or d)");
  if (*nanoseconds >= 0x1p63) expected("a duration under 292 years");
  return Duration(std::llround(*nanoseconds));
}

Duration Value::timeout() const {
  if (is_word("none")) return no_timeout;
  const Duration timeout = duration();
  if (timeout == Duration::zero()) expected("a duration above zero, or none");
  return timeout;
}

std::int64_t Value::size(std::int64_t low, std::int64_t high) const {
  const auto bytes = parse_quantity(node_->text, Dimension::size);
  if (!bytes) expected("a size such as 4096, 64KiB or 4MB");
  if (*bytes < static_cast<double>(low) || *bytes > static_cast<double>(high)) {
    expected(fmt::format("a size from {} to {} bytes", low, high));
  }
  return std::llround(*bytes);
}

double Value::bandwidth() const {
  const double rate = parse_quantity(node_->text, Dimension::bandwidth).value_or(0);
  if (rate <= 0) expected("a bandwidth above zero, such as 50GB/s or 400Gbps (B is bytes, b bits)");
  return rate;
}

std::optional<double> Value::share() const { return parse_quantity(node_->text, Dimension::share); }

namespace {

std::vector<std::string_view> dtype_names() {
  std::vector<std::string_view> names;
  for (int index = 0; index <= static_cast<int>(DType::float64); ++index)
    names.push_back(name_of(static_cast<DType>(index)));
  return names;
}

std::string without_torch_prefix(std::string_view text) {
  constexpr std::string_view torch_prefix = "torch.";
  const std::string word = lowercase(text);
  return word.starts_with(torch_prefix) ? word.substr(torch_prefix.size()) : word;
}

}  // namespace

std::optional<DType> parse_dtype(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, DType>, 15> aliases{{
      {"boolean", DType::boolean},
      {"int", DType::int32},
      {"long", DType::int64},
      {"float8_e4m3fn", DType::float8_e4m3},
      {"fp8_e4m3", DType::float8_e4m3},
      {"e4m3", DType::float8_e4m3},
      {"fp8_e5m2", DType::float8_e5m2},
      {"e5m2", DType::float8_e5m2},
      {"fp16", DType::float16},
      {"half", DType::float16},
      {"bf16", DType::bfloat16},
      {"fp32", DType::float32},
      {"float", DType::float32},
      {"fp64", DType::float64},
      {"double", DType::float64},
  }};
  const std::string word = without_torch_prefix(text);
  for (const auto& [alias, dtype] : aliases) {
    if (word == alias) return dtype;
  }
  const std::vector<std::string_view> names = dtype_names();
  const auto name = std::ranges::find(names, word);
  if (name == names.end()) return std::nullopt;
  return static_cast<DType>(name - names.begin());
}

DType Value::dtype() const {
  if (const auto dtype = parse_dtype(text())) return *dtype;
  refuse(site(), "{}: there is no {}{}", printable(name_), quote(text()),
         suggest(without_torch_prefix(text()), dtype_names()));
}

Node Value::as_verb(std::string_view what) const {
  if (is_map()) return *node_;
  if (!node_->is(Node::Kind::scalar)) expected(what);
  Node spelled_out{.kind = Node::Kind::map, .site = site()};
  spelled_out.entries.push_back(
      {std::make_shared<Node>(*node_), std::make_shared<Node>(Node{.site = site()})});
  return spelled_out;
}

std::vector<int> Value::ranks(int world_size) const {
  std::vector<int> ranks;
  for (const Value& item : one_or_more()) {
    if (!item.node().is(Node::Kind::scalar)) item.expected(ranks_example);
    const std::string ranges =
        item.is_word("all") ? fmt::format("0-{}", world_size - 1) : item.text();
    for (std::size_t begin = 0; begin <= ranges.size();) {
      const std::size_t end = std::min(ranges.find(',', begin), ranges.size());
      add_rank_range(item, std::string_view(ranges).substr(begin, end - begin), world_size, ranks);
      begin = end + 1;
      // More than all ranks must repeat one, which is reported below.
      if (std::ssize(ranks) > world_size) break;
    }
    if (std::ssize(ranks) > world_size) break;
  }
  std::ranges::sort(ranks);
  if (const auto twice = std::ranges::adjacent_find(ranks); twice != ranks.end()) {
    refuse(site(), "{}: rank {} is there twice", printable(name_), *twice);
  }
  return ranks;
}

std::vector<Value> Value::list() const {
  if (!is_list()) expected("a list");
  std::vector<Value> values;
  values.reserve(node_->items.size());
  for (const Node::Pointer& item : node_->items) values.emplace_back(*item, name_);
  return values;
}

std::vector<Value> Value::one_or_more() const { return is_list() ? list() : std::vector{*this}; }

std::size_t Value::choice(std::span<const std::string_view> words) const {
  if (!node_->is(Node::Kind::scalar)) expected(format_choices(words));
  const auto found = std::ranges::find(words, lowercase(text()));
  if (found == words.end()) {
    refuse(site(), "{}: there is no {}{}", printable(name_), quote(text()), suggest(text(), words));
  }
  return static_cast<std::size_t>(found - words.begin());
}

Fields::Fields(Value value, std::span<const std::string_view> known) : map_(value) {
  if (!value.is_map() && !value.is_null())
    value.expected("a map with keys such as " +
                   format_choices(known.first(std::min<std::size_t>(known.size(), 3))));
  for (const Node::Entry& entry : value.node().entries) {
    const std::string& key = entry.key->text;
    if (std::ranges::find(known, key) != known.end()) continue;
    refuse(entry.key->site, "{} has no key {}{}", value.name(), quote(key), suggest(key, known));
  }
}

std::optional<Value> Fields::find(std::string_view key) const {
  const Node::Entry* const entry = map_.node().find(key);
  if (entry == nullptr) return std::nullopt;
  return Value(*entry->value, entry->key->text);
}

Value Fields::require(std::string_view key) const {
  if (const auto value = find(key)) return *value;
  refuse(map_.site(), "{} needs the key '{}'", map_.name(), key);
}

std::optional<Value> Fields::at_most_one_of(std::initializer_list<std::string_view> keys) const {
  std::optional<Value> found;
  for (const std::string_view key : keys) {
    const auto value = find(key);
    if (value && found) {
      refuse(value->site(), "{} takes '{}' or '{}', not both", map_.name(), found->name(), key);
    }
    if (value) found = value;
  }
  return found;
}

}  // namespace ranksim::scenarios
