#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <ranksim/duration.hpp>
#include <ranksim/site.hpp>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/model/option_names.hpp"
#include "harness/report/json_fwd.hpp"

// NOLINTBEGIN(misc-no-recursion): an object's fields may be objects, to a fixed depth
namespace ranksim::harness {

/// An enum's words in a file, in its order.
template <class Enum>
inline constexpr auto stored_names = detail::names_of_all<Enum>;

/// Throws a std::invalid_argument: "expected ..., got ...".
[[noreturn]] void expected(std::string_view what, const Json& json);

/// A JSON value that is being read or written. A struct takes part through a function
/// `fields(const Archive&, Struct&)`, which lists its members once for both directions.
/// Reading throws a std::exception that names the field, and says what it expected.
class Archive {
 public:
  struct Reading {
    Duration time_min = Duration::min();
    /// Keeps the file names that sites point to.
    std::set<std::string, std::less<>>* files = nullptr;
  };

  static Archive reading(const Json& json, Reading terms) { return {&json, nullptr, terms}; }
  static Archive writing(Json& json) { return {&json, &json, {}}; }

  bool reads() const { return target_ == nullptr; }
  const Json& json() const { return *json_; }

  /// A key that is absent leaves its member as it was, which is how a field is added to a format.
  template <class T>
  void operator()(const char* key, T& value) const {
    enter(key, [&](const Archive& field) { field.transfer(value); });
  }

  /// A field that is always there.
  template <class T>
  void need(const char* key, T& value) const {
    require(key);
    (*this)(key, value);
  }

  /// A field that is left out at its fallback.
  template <class T>
  void may(const char* key, T& value, const T& fallback = {}) const {
    if (reads()) value = fallback;
    if (reads() || value != fallback) (*this)(key, value);
  }
  template <class T>
  void may(const char* key, std::optional<T>& value) const {
    if (reads() || value) (*this)(key, value);
  }
  void may(const char* key, Site& site) const;

  /// Calls `visit` with the field's archive, unless it is reading and the key is absent.
  template <class Visit>
  void enter(const char* key, const Visit& visit) const {
    const std::optional<Archive> field = find_or_add(key);
    try {
      if (field) visit(*field);
    } catch (const std::exception& error) {
      rethrow_from(key, error);
    }
  }
  void require(const char* key) const;
  void open_object() const;

  /// Writes the name at `place`, or reads one. Returns its place.
  std::size_t choose(std::span<const std::string_view> names, std::size_t place) const;

  void transfer(bool& flag) const;
  void transfer(int& number) const;
  void transfer(std::int64_t& number) const;
  void transfer(std::uint64_t& number) const;
  /// A number, or "inf", "-inf" or "nan".
  void transfer(double& number) const;
  void transfer(Duration& time) const;
  /// A JSON string can hold only UTF-8, so any other bytes become {"hex": "..."}.
  void transfer(std::string& text) const;
  void transfer(std::vector<std::byte>& bytes) const;
  void transfer(Site& site) const;

  template <class T>
  void transfer(std::optional<T>& value) const {
    transfer(reads() ? value.emplace() : *value);
  }

  template <class T>
  void transfer(std::vector<T>& items) const {
    const std::size_t count = open_array(items.size());
    for (std::size_t index = 0; index < count; ++index)
      item(index).transfer(reads() ? items.emplace_back() : items[index]);
  }

  template <class T>
  void transfer(T& value) const {
    if constexpr (std::is_enum_v<T>) {
      static_assert(!stored_names<T>.empty());
      const std::size_t place = choose(stored_names<T>, static_cast<std::size_t>(value));
      if (reads()) value = static_cast<T>(place);
    } else {
      open_object();
      fields(*this, value);
    }
  }

 private:
  Archive(const Json* json, Json* target, Reading terms)
      : json_(json), target_(target), terms_(terms) {}

  /// In reading, it puts the field's name before the cause.
  [[noreturn]] void rethrow_from(const char* key, const std::exception& cause) const;
  std::optional<Archive> find_or_add(const char* key) const;
  /// Makes room for `count` items, or finds out how many there are.
  std::size_t open_array(std::size_t count) const;
  Archive item(std::size_t index) const;

  const Json* json_;
  Json* target_;
  Reading terms_;
};

}  // namespace ranksim::harness
// NOLINTEND(misc-no-recursion)
