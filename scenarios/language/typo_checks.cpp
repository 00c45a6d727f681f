#include "scenarios/language/typo_checks.hpp"

#include <algorithm>

#include "core/support/text.hpp"

namespace ranksim::scenarios {
namespace {

/// Decoded text has no control characters.
constexpr std::string_view end_mark = "#\x01\x02\x03";
constexpr std::string_view decimal_digits = "0123456789";

}  // namespace

TypoChecks::TypoChecks(std::string_view text) : text_(text) {
  for (std::uint32_t place = 0; place + 1 < text.size(); ++place) {
    if (text[place] == '\n') line_starts_.push_back(place + 1);
  }
}

std::string TypoChecks::marked_text() const {
  return fmt::format("{}{}{}\n", text_, text_.ends_with('\n') ? "" : "\n", end_mark);
}

void TypoChecks::require_closed_quote(std::string_view scalar, Site site) {
  if (scalar.find(end_mark) != std::string_view::npos)
    refuse(site, "the quote that opens on this line is never closed");
}

void TypoChecks::require_scannable(std::size_t depth_limit, std::size_t values_max,
                                   const char* file) const {
  constexpr std::size_t stray_brackets_max = 10'000;
  std::size_t depth = 0;
  std::size_t values = 0;
  Site site{file, 1};
  for (const char letter : text_) {
    if (letter == '\n') ++site.line;
    if (letter == '[' || letter == '{') ++depth;
    if ((letter == ']' || letter == '}') && depth > 0) --depth;
    if (letter == '[' || letter == '{' || (letter == ',' && depth > 0)) ++values;
    if (depth > depth_limit + stray_brackets_max)
      refuse(site, "nested deeper than the limit of {}", depth_limit);
    if (values > values_max) refuse(site, "more than the limit of {} values", values_max);
  }
}

void TypoChecks::require_no_tab(Site site) const {
  const std::string_view line = line_at(site.line);
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos)
    refuse(site, "the line is indented with a tab; use spaces");
}

// In a list, "16,384" is two numbers, as in JSON. But nobody writes the 24 of "1,024" that way, nor
// a key.
void TypoChecks::require_whole_number(std::size_t place, std::string_view scalar, bool is_key,
                                      Site site) const {
  const bool has_three_digits =
      std::min(scalar.find_first_not_of(decimal_digits), scalar.size()) == 3;
  if (!has_three_digits || !(is_key || scalar.starts_with('0'))) return;
  const std::string_view before = text_.substr(0, place);
  if (!before.ends_with(',')) return;
  const std::size_t begin =
      before.substr(0, before.size() - 1).find_last_not_of(decimal_digits) + 1;
  const std::string_view thousands = before.substr(begin, before.size() - 1 - begin);
  if (thousands.empty()) return;
  refuse(site, "inside brackets a comma separates values, so {} is two; did you mean {}?",
         detail::quote(fmt::format("{},{}", thousands, scalar)),
         detail::quote(fmt::format("{}_{}", thousands, scalar)));
}

int TypoChecks::line_within(int line) const {
  return std::clamp(line, 1, static_cast<int>(line_starts_.size()));
}

std::string TypoChecks::likely_cause(int line) const {
  const std::string_view text = line_at(line);
  if (text.starts_with("```")) return "; remove Markdown's code fences";
  if (text.find('\t') != std::string_view::npos)
    return "; the line has a tab, and YAML indents with spaces";
  // One after a key turns its line into text, which fails only further on.
  for (int earlier = line; earlier >= 1; --earlier) {
    if (line_at(earlier).find(earlier == line ? "\u00a0" : ":\u00a0") != std::string_view::npos)
      return fmt::format("; line {} has a no-break space", earlier);
  }
  return "";
}

std::string_view TypoChecks::line_at(int line) const {
  const auto index = static_cast<std::size_t>(line_within(line));
  const std::size_t end = index < line_starts_.size() ? line_starts_[index] : text_.size();
  return text_.substr(line_starts_[index - 1], end - line_starts_[index - 1]);
}

}  // namespace ranksim::scenarios
