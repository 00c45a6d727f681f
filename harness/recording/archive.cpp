#include "harness/recording/archive.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {
namespace {

std::string to_hex(std::span<const std::byte> bytes) {
  std::string digits;
  for (const std::byte byte : bytes) digits += fmt::format("{:02x}", std::to_integer<int>(byte));
  return digits;
}

template <class Bytes>
Bytes from_hex(const std::string& digits) {
  Bytes bytes;
  for (std::size_t index = 0; index < digits.size(); index += 2) {
    const char* const first = &digits[index];
    unsigned char byte = 0;
    if (std::from_chars(first, first + 2, byte, 16).ptr != first + 2)
      throw std::invalid_argument("expected pairs of hex digits, got " + detail::quote(digits));
    bytes.push_back(static_cast<Bytes::value_type>(byte));
  }
  return bytes;
}

/// nlohmann's own conversion would wrap a number around, or cut its fraction off.
template <class Integer>
void transfer_integer(const Json& json, Json* target, Integer& number) {
  if (target != nullptr) {
    *target = number;
  } else if (json.is_number_unsigned()
                 ? std::in_range<Integer>(json.get<std::uint64_t>())
                 : json.is_number_integer() && std::in_range<Integer>(json.get<std::int64_t>())) {
    json.get_to(number);
  } else {
    expected(fmt::format("a whole number from {} to {}", std::numeric_limits<Integer>::min(),
                         std::numeric_limits<Integer>::max()),
             json);
  }
}

}  // namespace

void expected(std::string_view what, const Json& json) {
  // Dumping takes a level of the stack for each level of the value.
  const std::string got = json.is_structured() ? fmt::format("an {}", json.type_name())
                                               : detail::shorten(lenient_dump(json), 60);
  throw std::invalid_argument(fmt::format("expected {}, got {}", what, got));
}

void Archive::rethrow_from(const char* key, const std::exception& cause) const {
  if (!reads()) throw;
  throw std::invalid_argument(fmt::format("{}: {}", key, cause.what()));
}

void Archive::require(const char* key) const {
  if (reads() && !json_->contains(key))
    throw std::invalid_argument(fmt::format("expected the field '{}'", key));
}

void Archive::open_object() const {
  if (json_->is_object()) return;
  if (reads()) expected("an object", *json_);
  *target_ = Json::object();
}

std::optional<Archive> Archive::find_or_add(const char* key) const {
  if (!reads()) return writing((*target_)[key]);
  const auto found = json_->find(key);
  if (found == json_->end()) return std::nullopt;
  return reading(*found, terms_);
}

std::size_t Archive::open_array(std::size_t count) const {
  if (!reads()) *target_ = Json::array_t(count);
  if (!json_->is_array()) expected("an array", *json_);
  return json_->size();
}

Archive Archive::item(std::size_t index) const {
  return reads() ? reading((*json_)[index], terms_) : writing((*target_)[index]);
}

std::size_t Archive::choose(std::span<const std::string_view> names, std::size_t place) const {
  if (!reads()) {
    RANKSIM_ASSERT(place < names.size());
    *target_ = names[place];
    return place;
  }
  const auto found =
      json_->is_string() ? std::ranges::find(names, json_->get<std::string>()) : names.end();
  if (found == names.end()) expected(detail::format_choices(names), *json_);
  return static_cast<std::size_t>(found - names.begin());
}

void Archive::transfer(bool& flag) const {
  if (!reads()) *target_ = flag;
  if (!json_->is_boolean()) expected("true or false", *json_);
  if (reads()) json_->get_to(flag);
}

void Archive::transfer(int& number) const { transfer_integer(*json_, target_, number); }
void Archive::transfer(std::int64_t& number) const { transfer_integer(*json_, target_, number); }
void Archive::transfer(std::uint64_t& number) const { transfer_integer(*json_, target_, number); }

void Archive::transfer(double& number) const {
  if (!reads()) {
    *target_ = std::isfinite(number) ? Json(number) : Json(fmt::format("{}", number));
  } else if (json_->is_number()) {
    json_->get_to(number);
  } else {
    const std::optional<double> spelt =
        json_->is_string() ? detail::parse_whole<double>(json_->get<std::string>()) : std::nullopt;
    if (!spelt) expected("a number", *json_);
    number = *spelt;
  }
}

void Archive::transfer(Duration& time) const {
  Duration::rep count = time.count();
  transfer(count);
  if (!reads()) return;
  time = Duration(count);
  if (time < terms_.time_min) expected(fmt::format("{} or more", terms_.time_min.count()), *json_);
}

void Archive::transfer(std::string& text) const {
  if (!reads()) {
    *target_ = text;
    if (json_->dump(-1, ' ', false, Json::error_handler_t::ignore) != lenient_dump(*json_))
      *target_ = {{"hex", to_hex(std::as_bytes(std::span(text)))}};
  } else if (json_->is_string()) {
    json_->get_to(text);
  } else {
    if (!json_->contains("hex") || !json_->at("hex").is_string()) expected("a string", *json_);
    text = from_hex<std::string>(json_->at("hex").get<std::string>());
  }
}

void Archive::transfer(std::vector<std::byte>& bytes) const {
  if (!reads()) *target_ = to_hex(bytes);
  if (!json_->is_string()) expected("hex digits", *json_);
  if (reads()) bytes = from_hex<std::vector<std::byte>>(json_->get<std::string>());
}

void Archive::transfer(Site& site) const {
  open_object();
  std::string file = site.file;
  need("file", file);
  need("line", site.line);
  if (reads()) site.file = terms_.files->insert(std::move(file)).first->c_str();
}

void Archive::may(const char* key, Site& site) const {
  if (reads() || site.line != 0 || *site.file != '\0') (*this)(key, site);
}

}  // namespace ranksim::harness
