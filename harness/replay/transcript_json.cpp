#include "harness/replay/transcript_json.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "harness/recording/json_reading.hpp"
#include "harness/replay/step_fields.hpp"

// NOLINTBEGIN(misc-no-recursion): an object's fields may be objects, to a fixed depth
namespace ranksim::harness {
namespace {

using namespace detail;

template <class T>
constexpr bool is_optional = requires(T value) { value.has_value(); };
template <class T>
constexpr bool is_list = requires(T value) { value.emplace_back(); };

class Writer {
 public:
  template <class T>
  void need(const char* name, const T& value) {
    object[name] = json_of(value);
  }

  template <class T>
  void may(const char* name, const T& value, const T& fallback = {}) {
    if constexpr (is_optional<T>) {
      if (value) need(name, *value);
    } else if constexpr (std::is_same_v<T, Site>) {
      if (value.line != 0 || *value.file != '\0') need(name, value);
    } else if (value != fallback) {
      need(name, value);
    }
  }

  Json object = Json::object();

 private:
  static Json json_of(double number) { return number_to_json(number); }
  static Json json_of(Duration time) { return time.count(); }
  static Json json_of(const std::string& text) { return text_to_json(text); }
  static Json json_of(Site site) {
    return {{"file", text_to_json(site.file)}, {"line", site.line}};
  }

  static Json json_of(const std::vector<std::byte>& bytes) {
    std::string digits;
    for (const std::byte byte : bytes) digits += fmt::format("{:02x}", std::to_integer<int>(byte));
    return digits;
  }

  template <class T>
  static Json json_of(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      return value;
    } else if constexpr (std::is_enum_v<T>) {
      return step::names_of(value).at(static_cast<std::size_t>(value));
    } else if constexpr (is_list<T>) {
      Json list = Json::array();
      for (const auto& item : value) list.push_back(json_of(item));
      return list;
    } else {
      Writer writer;
      step::fields(writer, value);
      return std::move(writer.object);
    }
  }
};

class Reader {
 public:
  Reader(const Json& object, Transcript& transcript) : object_(&object), transcript_(&transcript) {
    if (!object.is_object()) expected("an object", object);
  }

  template <class T>
  void need(const char* name, T& value) const {
    const auto field = object_->find(name);
    if (field == object_->end())
      throw std::invalid_argument(fmt::format("expected the field '{}'", name));
    naming_the_field(name, [&] { read(*field, value); });
  }

  template <class T>
  void may(const char* name, T& value, const T& fallback = {}) const {
    value = fallback;
    if (object_->contains(name)) need(name, value);
  }

 private:
  static void read(const Json& json, double& number) { number = number_from_json(json); }

  static void read(const Json& json, std::string& text) { text = text_from_json(json); }

  static void read(const Json& json, std::vector<std::byte>& bytes) {
    if (!json.is_string()) expected("hex digits", json);
    for (const char byte : text_from_json({{"hex", json}}))
      bytes.push_back(static_cast<std::byte>(byte));
  }

  static void read(const Json& json, Duration& time) {
    time = Duration(integer_from_json<Duration::rep>(json));
    if (time < Duration::zero()) expected("0 or more", json);
  }

  void read(const Json& json, Site& site) const {
    const Reader reader(json, *transcript_);
    std::string file;
    reader.need("file", file);
    reader.need("line", site.line);
    site = transcript_->site(file, site.line);
  }

  /// Picks the kind of step.
  template <std::size_t... Index>
  static void read(const Json& json, Step::Action& action, std::index_sequence<Index...>) {
    const std::size_t index = place_among(step::names, json);
    ((index == Index ? static_cast<void>(action.emplace<Index>()) : void()), ...);
  }

  template <class T>
  void read(const Json& json, T& value) const {
    if constexpr (std::is_integral_v<T>) {
      value = integer_from_json<T>(json);
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(place_among(step::names_of(value), json));
    } else if constexpr (std::is_same_v<T, Step::Action>) {
      read(json, value, std::make_index_sequence<step::names.size()>());
    } else if constexpr (is_optional<T>) {
      read(json, value.emplace());
    } else if constexpr (is_list<T>) {
      if (!json.is_array()) expected("an array", json);
      for (const Json& item : json) read(item, value.emplace_back());
    } else {
      const Reader reader(json, *transcript_);
      step::fields(reader, value);
    }
  }

  const Json* object_;
  Transcript* transcript_;
};

}  // namespace

Json transcript_to_json(const Transcript& transcript) {
  Json list = Json::array();
  for (const Step& each : transcript.steps) {
    Writer writer;
    writer.object["step"] = step::names.at(each.action.index());
    writer.may("rank", each.rank, no_rank);
    writer.need("time_ns", each.time);
    std::visit([&](const auto& action) { step::fields(writer, action); }, each.action);
    list.push_back(std::move(writer.object));
  }
  return list;
}

Transcript transcript_from_json(const Json& json) {
  if (!json.is_array()) expected("the transcript to be an array of steps", json);
  Transcript transcript;
  transcript.steps.resize(json.size());
  for (std::size_t index = 0; index < json.size(); ++index) {
    Step& each = transcript.steps[index];
    try {
      const Reader reader(json[index], transcript);
      reader.need("step", each.action);
      reader.may("rank", each.rank, no_rank);
      reader.need("time_ns", each.time);
      std::visit([&](auto& action) { step::fields(reader, action); }, each.action);
    } catch (const std::exception& error) {
      refuse_step(index, error.what());
    }
  }
  return transcript;
}

void refuse_step(std::size_t index, std::string_view cause) {
  throw std::invalid_argument(fmt::format("step {} of the transcript: {}", index + 1, cause));
}

}  // namespace ranksim::harness
// NOLINTEND(misc-no-recursion)
