#include "scenarios/language/value.hpp"

#include <algorithm>
#include <array>

#include "core/model/quantity.hpp"
#include "core/support/text.hpp"

namespace ranksim::scenarios {

using namespace detail;

constexpr auto flag_words =
    std::to_array<std::string_view>({"false", "true", "no", "yes", "off", "on"});

bool Value::is_word(std::string_view word) const {
  return node_->is(Node::Kind::scalar) && node_->text.size() == word.size() &&
         lowercase(node_->text) == word;
}

void Value::expected(std::string_view what, std::string_view hint) const {
  refuse(site(), "{}: expected {}, got {}{}", printable(name_), what, node_->describe(), hint);
}

const std::string& Value::text() const {
  if (!node_->is(Node::Kind::scalar)) expected("some text");
  return node_->text;
}

bool Value::is_flag() const {
  return std::ranges::any_of(flag_words, [this](std::string_view word) { return is_word(word); });
}

Scalar Value::number(std::string_view what, std::initializer_list<std::string_view> words) const {
  if (is_word("true") || is_word("false")) return flag();
  if (const auto number = parse_number(node_->text)) return *number;
  expected(what, suggest_if_near(node_->text, words));
}

namespace {

std::string without_torch_prefix(std::string_view text) {
  constexpr std::string_view torch_prefix = "torch.";
  const std::string word = lowercase(text);
  return word.starts_with(torch_prefix) ? word.substr(torch_prefix.size()) : word;
}

}  // namespace

std::optional<DType> parse_dtype(std::string_view text) {
  const std::string word = without_torch_prefix(text);
  for (const auto& [alias, dtype] : dtype_aliases) {
    if (word == alias) return dtype;
  }
  const auto* const name = std::ranges::find(dtype_names, word);
  if (name == dtype_names.end()) return std::nullopt;
  return static_cast<DType>(name - dtype_names.begin());
}

DType Value::dtype() const {
  if (const auto dtype = parse_dtype(text())) return *dtype;
  refuse(site(), "{}: there is no {}{}", printable(name_), quote(text()),
         suggest(without_torch_prefix(text()), dtype_names));
}

Node Value::as_verb(std::string_view what) const {
  if (is_map()) return *node_;
  if (!node_->is(Node::Kind::scalar)) expected(what);
  Node spelled_out{.kind = Node::Kind::map, .site = site()};
  const Node key{.kind = Node::Kind::scalar, .site = site(), .text = lowercase(node_->text)};
  spelled_out.entries.push_back(
      {std::make_shared<Node>(key), std::make_shared<Node>(Node{.site = site()})});
  return spelled_out;
}

std::optional<Value> Value::find(std::string_view key) const {
  const Node::Entry* const entry = node_->find(key);
  if (entry == nullptr) return std::nullopt;
  return Value(*entry->value, entry->key->text);
}

std::vector<Value> Value::list() const {
  if (!is_list()) expected("a list");
  std::vector<Value> values;
  values.reserve(node_->items.size());
  for (const Node::Pointer& item : node_->items) values.emplace_back(*item, name_);
  return values;
}

std::vector<Value> Value::one_or_more() const { return is_list() ? list() : std::vector{*this}; }

std::vector<Value> Value::at_least_one() const {
  if (is_list() && node_->items.empty()) refuse(site(), "{}: the list is empty", printable(name_));
  return one_or_more();
}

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
