#include "cli/exec/secrets.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "core/support/text.hpp"

namespace ranksim::cli {
namespace {

bool is_name(std::string_view text) {
  constexpr std::size_t size_max = 48;
  return text.size() <= size_max && std::ranges::all_of(text, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
         });
}

bool is_name_of_a_secret(std::string_view name) {
  constexpr std::array<std::string_view, 7> signs{"auth", "cred",   "key",  "pass",
                                                  "pin",  "secret", "token"};
  const std::string lowered = detail::lowercase(name);
  return std::ranges::any_of(signs,
                             [&](auto sign) { return lowered.find(sign) != std::string::npos; });
}

/// `name` is that of the flag or variable that has this value, if any.
std::string shown(std::string_view name, const std::string& value) {
  // Four digits could be a PIN.
  constexpr std::ptrdiff_t digits_max = 3;
  const auto is_digit = [](unsigned char letter) { return std::isdigit(letter) != 0; };
  const bool is_number = std::ranges::count_if(value, is_digit) <= digits_max &&
                         value.find_first_not_of("0123456789.-e") == std::string::npos;
  const bool is_module = name == "-m" && is_name(value);
  std::error_code ignored;
  const bool is_plain = is_number || is_module || std::filesystem::exists(value, ignored);
  return is_plain && !is_name_of_a_secret(name) ? value : "HIDDEN";
}

}  // namespace

std::vector<std::string> without_secrets(const std::vector<std::string>& words) {
  std::vector<std::string> kept;
  std::string flag;
  for (const std::string& word : words) {
    const std::string name = word.substr(0, word.find('='));
    // A short flag may have its value right behind it.
    const bool is_flag = word.starts_with("--") || (word.starts_with('-') && name.size() == 2);
    const bool may_be_a_value = is_name_of_a_secret(flag) && !word.starts_with("--");
    const bool is_program = kept.empty() || (word == "launch" && flag.empty());
    const bool is_value = may_be_a_value || !is_name(name) || (!is_flag && name == word);
    if (is_program || (!is_value && name == word)) {
      kept.push_back(word);
    } else if (is_value) {
      kept.push_back(shown(flag, word));
    } else {
      // The padding of base64 makes a secret look like a name.
      const std::string value = word.substr(name.size() + 1);
      const bool is_padding = value.find_first_not_of('=') == std::string::npos;
      kept.push_back(!is_flag && (is_padding || word.starts_with('-'))
                         ? shown(flag, word)
                         : name + '=' + shown(name, value));
    }
    flag = is_flag && name == word ? word : "";
  }
  return kept;
}

}  // namespace ranksim::cli
