#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <ranksim/dtype.hpp>
#include <ranksim/duration.hpp>
#include <ranksim/scalar.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/model/values.hpp"
#include "core/support/suggest.hpp"
#include "scenarios/language/node.hpp"

namespace ranksim::scenarios {

using detail::suggest;

/// A node under the key `name`, read as one kind of value or another. A wrong one is a
/// ScenarioError that gives the line, the key, what was expected and what was there.
class Value {
 public:
  Value(const Node& node, std::string_view name) : node_(&node), name_(name) {}

  const Node& node() const { return *node_; }
  std::string_view name() const { return name_; }
  Site site() const { return node_->site; }
  bool is_list() const { return node_->is(Node::Kind::list); }
  bool is_map() const { return node_->is(Node::Kind::map); }
  bool is_null() const { return node_->is(Node::Kind::null); }
  /// In any letter case.
  bool is_word(std::string_view word) const;

  [[noreturn]] void expected(std::string_view what, std::string_view hint = "") const;

  /// `parse(text)`, for one of the parsers of values.hpp.
  template <class Parse, class... Bounds>
  auto parsed(Parse parse, Bounds... bounds) const {
    try {
      return parse(node_->text, bounds...);
    } catch (const detail::BadValue& bad) {
      expected(bad.expected, bad.hint);
    }
  }

  const std::string& text() const;
  bool is_flag() const;
  bool flag() const { return parsed(detail::parse_switch); }
  /// Any number; `inf`, `-inf` and `nan`; `true` and `false` as 1 and 0. `words` are what else the
  /// key takes, of which an error suggests the nearest.
  Scalar number(std::string_view what = "a number",
                std::initializer_list<std::string_view> words = {}) const;
  std::int64_t integer(std::int64_t low = 0, std::int64_t high = detail::integer_max) const {
    return parsed(detail::parse_integer, low, high);
  }
  int small_integer(int low = 0, int high = std::numeric_limits<int>::max()) const {
    return static_cast<int>(integer(low, high));
  }

  Duration duration() const { return parsed(detail::parse_duration); }
  Duration timeout() const { return parsed(detail::parse_timeout); }
  DType dtype() const;

  /// Nothing unless this is a map with that key.
  std::optional<Value> find(std::string_view key) const;
  std::vector<Value> list() const;
  /// The items of a list, or else this value alone.
  std::vector<Value> one_or_more() const;
  /// Likewise, but it refuses an empty list.
  std::vector<Value> at_least_one() const;

  /// This map, or for a bare word a map with that key and no value. Else `expected(what)`.
  Node as_verb(std::string_view what) const;

  /// The index of the value among `words`, in any letter case.
  std::size_t choice(std::span<const std::string_view> words) const;

 private:
  const Node* node_;
  std::string_view name_;
};

/// A map whose keys are all known.
class Fields {
 public:
  /// No value counts as an empty map.
  Fields(Value value, std::span<const std::string_view> known);
  Fields(Value value, std::initializer_list<std::string_view> known)
      : Fields(value, std::span(known)) {}

  std::optional<Value> find(std::string_view key) const { return map_.find(key); }
  Value require(std::string_view key) const;
  /// The one of `keys` that is there, if any. Two are an error.
  std::optional<Value> at_most_one_of(std::initializer_list<std::string_view> keys) const;

 private:
  Value map_;
};

inline constexpr std::array<std::pair<std::string_view, DType>, 15> dtype_aliases{{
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

/// By its name or an alias, perhaps behind "torch.", in any letter case.
std::optional<DType> parse_dtype(std::string_view text);

}  // namespace ranksim::scenarios
