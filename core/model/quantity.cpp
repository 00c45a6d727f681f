#include "core/model/quantity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "core/numerics/convert.hpp"
#include "core/support/text.hpp"

namespace ranksim::detail {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

constexpr std::array<Unit, 11> time_units{{{"ns", 1},
                                           {"us", 1e3},
                                           {"\u00b5s", 1e3},
                                           {"\u03bcs", 1e3},
                                           {"ms", 1e6},
                                           {"s", 1e9},
                                           {"sec", 1e9},
                                           {"m", 60e9},
                                           {"min", 60e9},
                                           {"h", 3600e9},
                                           {"d", 86400e9}}};
constexpr std::array<Unit, 9> byte_prefixes{{{"", 1},
                                             {"k", 1e3},
                                             {"m", 1e6},
                                             {"g", 1e9},
                                             {"t", 1e12},
                                             {"ki", 0x1p10},
                                             {"mi", 0x1p20},
                                             {"gi", 0x1p30},
                                             {"ti", 0x1p40}}};
constexpr std::array<Unit, 2> share_units{{{"", 1}, {"%", 0.01}}};

std::optional<double> scale_of(std::string_view name, std::span<const Unit> units) {
  const auto found = std::ranges::find(units, lowercase(name), &Unit::name);
  if (found == units.end()) return std::nullopt;
  return found->scale;
}

bool strip_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

/// The case of the B is all that tells bytes from bits, so "gb/s" and "GBPS" are refused, not
/// guessed at.
std::optional<double> bandwidth_scale(std::string_view unit) {
  const bool is_per_second = strip_suffix(unit, "/s") || strip_suffix(unit, "/S");
  if (!is_per_second && !strip_suffix(unit, "ps")) return std::nullopt;
  if (strip_suffix(unit, "B")) return scale_of(unit, byte_prefixes);
  const bool is_ambiguous =
      is_per_second && unit.size() > 1 && lowercase(unit) == unit && unit.ends_with('b');
  if (is_ambiguous || !(strip_suffix(unit, "bit") || strip_suffix(unit, "b"))) return std::nullopt;
  const auto scale = scale_of(unit, byte_prefixes);
  return scale ? std::optional(*scale / 8) : std::nullopt;
}

std::optional<double> scale_of(std::string_view unit, Dimension dimension) {
  switch (dimension) {
    case Dimension::time: return scale_of(unit, time_units);
    case Dimension::share: return scale_of(unit, share_units);
    case Dimension::bandwidth: return bandwidth_scale(unit);
    case Dimension::size:
      if (unit.empty() || strip_suffix(unit, "B") || strip_suffix(unit, "b"))
        return scale_of(unit, byte_prefixes);
      break;
  }
  return std::nullopt;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Leaves a separator in, to fail the parse, unless it is where one belongs. "1,5" is no 15.
std::string without_separators(std::string_view text) {
  const auto digit_at = [&](std::size_t index) {
    return index < text.size() && is_digit(text[index]);
  };
  const auto follows_four_digits = [&](std::size_t index) {
    return index >= 4 && std::ranges::all_of(text.substr(index - 4, 4), is_digit);
  };
  std::string plain;
  const std::size_t point = text.find('.');
  for (std::size_t index = 0; index < text.size(); ++index) {
    const bool is_between_digits = index > 0 && digit_at(index - 1) && digit_at(index + 1);
    const bool is_before_thousands = digit_at(index + 2) && digit_at(index + 3) &&
                                     !digit_at(index + 4) && !follows_four_digits(index) &&
                                     plain != "0" && plain != "-0" && index < point;
    const bool is_separator = text[index] == '_' || (text[index] == ',' && is_before_thousands);
    if (!is_separator || !is_between_digits) plain += text[index];
  }
  return plain;
}

template <class Integer>
std::optional<Integer> parse_exactly(std::string_view text) {
  const std::optional<Scalar> number = parse_number(text);
  if (!number || !can_hold(dtype_of<Integer>(), *number)) return std::nullopt;
  // Digits that a double has rounded off must not pass unnoticed.
  const bool is_rounded = std::holds_alternative<double>(number->value) &&
                          std::abs(to_double(*number)) >= 0x1p53 &&
                          text.find_first_of("eE") == std::string_view::npos;
  if (is_rounded) return std::nullopt;
  return std::visit([](auto exact) { return static_cast<Integer>(exact); }, number->value);
}

std::size_t find_unit(std::string_view text) { return text.find_last_of("0123456789.") + 1; }

std::string_view unit_in(std::string_view text) {
  constexpr std::string_view no_break_space = "\u00a0";
  const std::string_view unit = trim(text.substr(find_unit(text)));
  return unit.substr(unit.starts_with(no_break_space) ? no_break_space.size() : 0);
}

std::string_view nearest_time_unit(const std::string& unit) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> by_beginning{
      {{"n", "ns"},
       {"u", "us"},
       {"mic", "us"},
       {"mil", "ms"},
       {"ms", "ms"},
       {"m", "min"},
       {"h", "h"},
       {"d", "d"}}};
  for (const auto& [beginning, name] : by_beginning) {
    if (unit.starts_with(beginning)) return name;
  }
  return "s";
}

/// The K, M, G or T that a unit begins with, or else `fallback`.
char prefix_of(const std::string& unit, char fallback) {
  const std::size_t index = std::string_view("kmgt").find(unit.empty() ? ' ' : unit.front());
  return index == std::string_view::npos ? fallback : std::string_view("KMGT")[index];
}

}  // namespace

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::optional<Scalar> parse_number(std::string_view text) {
  std::string plain = lowercase(without_separators(trim(text)));
  if (plain.ends_with(".inf") || plain.ends_with(".nan")) plain.erase(plain.size() - 4, 1);
  if (const auto whole = parse_whole<std::int64_t>(plain)) return *whole;
  if (const auto whole = parse_whole<std::uint64_t>(plain)) return *whole;
  if (const auto real = parse_whole<double>(plain)) return *real;
  return std::nullopt;
}

std::optional<std::int64_t> parse_signed(std::string_view text) {
  return parse_exactly<std::int64_t>(text);
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text) {
  return parse_exactly<std::uint64_t>(text);
}

std::optional<double> parse_quantity(std::string_view text, Dimension dimension) {
  const std::size_t unit_begin = find_unit(text);
  const auto number = parse_number(text.substr(0, unit_begin));
  const auto scale = scale_of(unit_in(text), dimension);
  if (!number) return std::nullopt;
  const double amount = detail::to_double(*number);
  if (!scale || !(amount >= 0) || !std::isfinite(amount * *scale)) return std::nullopt;
  return amount * *scale;
}

std::string suggest_quantity(std::string_view text, Dimension dimension) {
  const std::string_view digits = trim(text.substr(0, find_unit(text)));
  if (parse_quantity(text, dimension) || !parse_quantity(digits, Dimension::share)) return "";
  const std::string number = shorten(digits, 40);
  const std::string unit = lowercase(unit_in(text));
  switch (dimension) {
    case Dimension::time:
      return fmt::format("; did you mean '{}{}'?", number, nearest_time_unit(unit));
    case Dimension::size:
      return fmt::format("; did you mean '{0}{1}iB' or '{0}{1}B'?", number, prefix_of(unit, 'K'));
    case Dimension::bandwidth:
      return fmt::format("; did you mean '{0}{1}B/s' or '{0}{1}bps'?", number,
                         prefix_of(unit, 'G'));
    case Dimension::share: break;
  }
  return "";
}

}  // namespace ranksim::detail
