#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scenarios/language/node.hpp"

namespace ranksim::scenarios {

/// Slips of the hand that yaml-cpp would read as something else, or explain badly. Each
/// `require` throws a ScenarioError. Places are offsets into the text.
class TypoChecks {
 public:
  /// `text` has been decoded, and must outlive this.
  explicit TypoChecks(std::string_view text);

  /// What the parser must read: the text, and then a comment that only an open quote takes in.
  std::string marked_text() const;
  static void require_closed_quote(std::string_view scalar, Site site);

  /// yaml-cpp takes a bracket's whole content into memory before it reports any of it. So this
  /// refuses beforehand what is far past the limits, without telling comments or quotes apart.
  void require_scannable(std::size_t depth_limit, std::size_t values_max, const char* file) const;
  /// For a node outside all brackets, where indentation counts.
  void require_no_tab(Site site) const;
  /// For a plain scalar inside brackets, which may be the "384" of "16,384".
  void require_whole_number(std::size_t place, std::string_view scalar, bool is_key,
                            Site site) const;

  /// The parser's line, which may lie in the comment, as one of the file.
  int line_within(int line) const;
  /// As a clause, what may have caused yaml-cpp's error at a line, if its message would not tell.
  std::string likely_cause(int line) const;

 private:
  std::string_view line_at(int line) const;

  std::string_view text_;
  std::vector<std::uint32_t> line_starts_{0};
};

}  // namespace ranksim::scenarios
