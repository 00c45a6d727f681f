#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

// The one parser of flags, for the command and for test binaries. All here throw UsageError.
namespace ranksim::harness {

struct Flag {
  enum class Count {
    at_most_one,
    one,
    one_or_more,
    list,          ///< Any number, with commas between them.
    after_dashes,  ///< All the words after "--".
  };

  /// Its long name, for errors.
  std::string name() const;

  std::string names;  ///< "-j,--jobs", or for an argument without a flag "FILE".
  std::string value;  ///< What the help calls its value. A switch has none.
  std::string help;   ///< Without one it is hidden.
  /// Gets each value, or "true" for a switch. The parser puts the flag's name before its error.
  std::function<void(const std::string&)> take;
  Count count = Count::at_most_one;
  // Other flags, by name.
  std::string needs{};
  std::string excludes{};
};

using Flags = std::vector<Flag>;

/// Puts `parse(text)` into `target`.
template <class Target, class Parse>
auto into(Target& target, Parse parse) {
  return [&target, parse](const std::string& text) { target = parse(text); };
}

Flag switch_flag(std::string names, std::string help, bool& target);
Flag path_flag(std::string names, std::string help, std::string& target);

/// What a program, or one of its commands, takes.
struct Syntax {
  std::string name;
  std::string summary;
  Flags flags;
  std::vector<std::string> examples;  ///< Each is what follows "ranksim".
  std::string last_words;
};

/// Gives the flags of the command that `argv` names their values, and returns its index. Nothing if
/// it has printed the help or the version instead.
std::optional<std::size_t> parse_command(const Syntax& program, std::span<const Syntax> commands,
                                         std::span<char*> argv);

/// Takes these flags and their values out of the arguments, and leaves the rest in order.
std::vector<std::string> extract_flags(const Flags& flags, int& argc, char** argv);
/// For words that were extracted. Of a flag that is given twice, the last counts.
void parse_flags(const Flags& flags, std::span<const std::string> words);
/// Gives --stop-at the value of RANKSIM_STOP_AT, and so on.
void parse_variables(const Flags& flags);

}  // namespace ranksim::harness
