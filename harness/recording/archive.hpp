#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <ranksim/fault.hpp>

#include "core/model/options.hpp"
#include "harness/recording/fields.hpp"
#include "harness/recording/json_reading.hpp"

// Values as JSON, by name. A struct takes part through `Stored<Struct>::fields`, which lists its
// members once for both directions, and an enum through `Stored<Enum>::names`.
namespace ranksim::harness {

class JsonWriter {
 public:
  static constexpr bool reads = false;

  explicit JsonWriter(Json& object) : object_(&object) {}

  void nested(std::string path, const detail::Option& option,
              const std::optional<detail::Setting>& setting) {
    if (!setting) return;
    std::ranges::replace(path, '.', '/');
    (*object_)[Json::json_pointer("/" + path)] =
        option.words.empty()
            ? std::visit([](const auto& value) { return json_of(value); }, *setting)
            : Json(option.spell(*setting));
  }

  template <class T>
  void operator()(const char* key, const T& value) {
    (*object_)[key] = json_of(value);
  }

  template <class T>
  void operator()(const char* key, const std::optional<T>& value) {
    if (value) (*this)(key, *value);
  }

 private:
  static Json json_of(const std::string& text) { return text_to_json(text); }
  static Json json_of(double number) { return number_to_json(number); }
  static Json json_of(Duration duration) { return duration.count(); }
  static Json json_of(const Fault& fault) { return json_of(fault.terms()); }

  template <class T>
  static Json json_of(const std::vector<T>& items) {
    Json list = Json::array();
    for (const T& item : items) list.push_back(json_of(item));
    return list;
  }

  template <class T>
  static Json json_of(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      return value;
    } else if constexpr (std::is_enum_v<T>) {
      return Stored<T>::names.at(static_cast<std::size_t>(value));
    } else {
      Json object = Json::object();
      JsonWriter writer(object);
      Stored<T>::fields(writer, const_cast<T&>(value));
      return object;
    }
  }

  Json* object_;
};

/// A key that is absent leaves its member as it was, which is how a field is added to a format.
class JsonReader {
 public:
  static constexpr bool reads = true;

  explicit JsonReader(const Json& object) : object_(&object) {
    if (!object.is_object()) expected("an object", object);
  }

  template <class T>
  void operator()(const char* key, T& value) {
    if (const auto found = object_->find(key); found != object_->end())
      naming_the_field(key, [&] { read(*found, value); });
  }

  // NOLINTNEXTLINE(misc-no-recursion): as deep as the path has dots
  void nested(const std::string& path, const detail::Option& option,
              std::optional<detail::Setting>& setting) {
    const std::string key = path.substr(0, path.find('.'));
    const auto found = object_->find(key);
    if (found == object_->end()) return;
    naming_the_field(key, [&] {  // NOLINT(misc-no-recursion)
      if (key == path) {
        setting = read_setting(*found, option);
      } else {
        JsonReader(*found).nested(path.substr(key.size() + 1), option, setting);
      }
    });
  }

 private:
  static detail::Setting read_setting(const Json& json, const detail::Option& option) {
    const auto read_as = [&](auto value) {
      read(json, value);
      return detail::Setting(value);
    };
    using Type = detail::Option::Type;
    switch (option.type) {
      case Type::flag: return read_as(false);
      case Type::integer:
      case Type::size:
        return json.is_number_unsigned() ? read_as(std::uint64_t{}) : read_as(std::int64_t{});
      case Type::seed: return read_as(std::uint64_t{});
      case Type::duration:
      case Type::timeout: return read_as(Duration{});
      case Type::bandwidth: return read_as(0.0);
      case Type::jitter: return read_as(Jitter(0.0));
      case Type::choice: break;
    }
    return static_cast<std::int64_t>(place_among(option.words, json));
  }

  static void read(const Json& json, std::string& text) { text = text_from_json(json); }
  static void read(const Json& json, double& number) { number = number_from_json(json); }
  static void read(const Json& json, Duration& duration) {
    duration = Duration(integer_from_json<Duration::rep>(json));
  }

  static void read(const Json& json, std::vector<Fault>& faults) {
    std::vector<Fault::Terms> all;
    read(json, all);
    for (Fault::Terms& terms : all) faults.push_back(Fault::from_terms(std::move(terms)));
  }

  template <class T>
  static void read(const Json& json, std::optional<T>& value) {
    read(json, value.emplace());
  }

  template <class T>
  static void read(const Json& json, std::vector<T>& items) {
    if (!json.is_array()) expected("an array", json);
    for (const Json& item : json) read(item, items.emplace_back());
  }

  template <class T>
  static void read(const Json& json, T& value) {
    if constexpr (std::is_integral_v<T>) {
      value = integer_from_json<T>(json);
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(place_among(Stored<T>::names, json));
    } else {
      JsonReader reader(json);
      Stored<T>::fields(reader, value);
    }
  }

  const Json* object_;
};

}  // namespace ranksim::harness
