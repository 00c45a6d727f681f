#include "harness/flags/flag.hpp"

#include <CLI/CLI.hpp>
#include <ranksim/environment.hpp>
#include <ranksim/version.hpp>

#include "core/model/values.hpp"
#include "core/support/reject.hpp"
#include "core/support/suggest.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Count = Flag::Count;
using Words = std::vector<std::string>;

const Flag* find_flag(const Flags& flags, const std::string& word) {
  const auto found = std::ranges::find_if(flags, [&](const Flag& flag) {
    return word.starts_with('-') &&
           std::ranges::count(CLI::detail::split(flag.names, ','), word) > 0;
  });
  return found == flags.end() ? nullptr : &*found;
}

void give(const Flag& flag, std::string_view source, const std::string& text) {
  try {
    flag.take(text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", source, error.what()));
  }
}

void declare(CLI::App& app, const Flags& flags) {
  for (const Flag& flag : flags) {
    const bool is_switch = flag.value.empty() && flag.names.starts_with('-');
    CLI::Option* const option =
        is_switch ? app.add_flag(flag.names) : app.add_option(flag.names)->type_name(flag.value);
    option->description(flag.help);
    if (flag.help.empty()) option->group("");
    if (flag.count == Count::one || flag.count == Count::one_or_more) option->required();
    if (flag.count >= Count::one_or_more) option->expected(1, -1)->allow_extra_args()->take_all();
    if (flag.count == Count::list) option->delimiter(',');
  }
  for (const Flag& flag : flags) {
    if (!flag.needs.empty()) app.get_option(flag.name())->needs(flag.needs);
    if (!flag.excludes.empty()) app.get_option(flag.name())->excludes(flag.excludes);
  }
}

void describe(CLI::App& app, const Syntax& syntax) {
  std::string examples = "Examples:\n";
  for (const std::string& example : syntax.examples) examples += "  ranksim " + example + "\n";
  app.footer(examples + "\n" + syntax.last_words);
}

/// CLI11 would take the next word for the value of `--flag=`, and a flag for a missing value. It
/// wants the words last to first.
Words words_to_parse(const Flags& flags, std::span<const std::string> given) {
  Words words;
  bool is_past_the_flags = false;
  for (std::size_t index = 0; index < given.size(); ++index) {
    const std::string& word = given[index];
    const std::string name = word.substr(0, word.find('='));
    is_past_the_flags |= word == "--";
    const Flag* const flag = is_past_the_flags ? nullptr : find_flag(flags, name);
    words.push_back(word);
    if (flag == nullptr) continue;
    if (flag->value.empty()) {
      if (name != word) reject({}, "{}: expected no value, got {}", name, quote(word));
    } else if (word == name + "=") {
      words.back() = name;
      words.emplace_back();
    } else if (word == name && index + 1 == given.size()) {
      reject({}, "{}: expected a value after it", name);
    } else if (word == name) {
      const std::string& next = given[index + 1];
      if (next.starts_with("--") || find_flag(flags, next) != nullptr)
        reject({}, "{}: expected a value after it, got the flag {}", name, quote(next));
    }
  }
  std::ranges::reverse(words);
  return words;
}

void give_results(const CLI::App& app, const Flags& flags) {
  for (const Flag& flag : flags) {
    for (const std::string& text : app.get_option(flag.name())->results()) {
      if (flag.count == Count::after_dashes)
        reject({}, "expected a flag, or -- and a command, got {}", quote(text));
      give(flag, flag.name(), text);
    }
  }
}

[[noreturn]] void refuse(const CLI::App& command, const Flags& flags,
                         const CLI::ParseError& error) {
  Words names{"--help"};
  for (const Flag& flag : flags) {
    if (!flag.help.empty() && flag.names.starts_with('-')) names.push_back(flag.name());
  }
  const std::vector<std::string_view> known(names.begin(), names.end());
  for (const std::string& word : command.remaining()) {
    if (!word.starts_with("--") || word == "--") continue;
    const std::string name = word.substr(0, word.find('='));
    reject({}, "{} has no flag {}{}", command.get_name(), quote(name), suggest(name, known));
  }
  reject({}, "{}; see --help", error.what());
}

/// Null if the first word is a flag, or there is none.
const Syntax* find_command(std::span<const Syntax> commands, const Words& words) {
  if (words.empty() || words[0].starts_with('-')) return nullptr;
  const auto found = std::ranges::find(commands, words[0], &Syntax::name);
  if (found != commands.end()) return &*found;
  std::vector<std::string_view> names;
  for (const Syntax& command : commands) names.emplace_back(command.name);
  const bool is_scenario = words[0].ends_with(".yaml") || words[0].ends_with(".yml");
  reject({}, "there is no command {}{}", quote(words[0]),
         is_scenario ? "; did you mean 'run' before it?" : suggest(words[0], names));
}

}  // namespace

std::string Flag::name() const {
  const std::size_t first = names.starts_with('-') ? names.find("--") : 0;
  return names.substr(first, names.find(',', first) - first);
}

Flag switch_flag(std::string names, std::string help, bool& target) {
  return {std::move(names), "", std::move(help), into(target, parse_switch)};
}

Flag path_flag(std::string names, std::string help, std::string& target) {
  const auto parse = [](const std::string& text) {
    if (text.empty()) reject({}, "expected a path, got an empty one");
    if (text.starts_with('-'))
      throw BadValue(text, "a path", "; for a file of that name, put ./ before it");
    return text;
  };
  return {std::move(names), "FILE", std::move(help), into(target, parse)};
}

std::optional<std::size_t> parse_command(const Syntax& program, std::span<const Syntax> commands,
                                         std::span<char*> argv) {
  CLI::App app(program.summary, program.name);
  app.set_version_flag("-V,--version", fmt::format("ranksim {}", version()),
                       "Print the release and exit");
  Words words(argv.begin() + (argv.empty() ? 0 : 1), argv.end());
  const Syntax* const chosen = find_command(commands, words);
  for (const Syntax& command : commands) app.add_subcommand(command.name, command.summary);
  app.require_subcommand(0, 1);
  const Syntax& syntax = chosen != nullptr ? *chosen : program;
  CLI::App& parser = chosen != nullptr ? *app.get_subcommand(chosen->name) : app;
  declare(parser, syntax.flags);
  describe(parser, syntax);

  // CLI11 would split a word of these such as "[a,b]".
  const auto rest = std::ranges::find(syntax.flags, Count::after_dashes, &Flag::count);
  const auto dashes = std::ranges::find(words, "--");
  if (rest != syntax.flags.end() && dashes != words.end()) {
    std::for_each(dashes + 1, words.end(), rest->take);
    words.erase(dashes, words.end());
  }
  try {
    app.parse(words_to_parse(syntax.flags, words));
    if (chosen == nullptr) throw CLI::RequiredError("A command, such as 'run',");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) refuse(parser, syntax.flags, error);
    app.exit(error);
    return std::nullopt;
  }
  give_results(parser, syntax.flags);
  return chosen - commands.data();
}

Words extract_flags(const Flags& flags, int& argc, char** argv) {
  Words words;
  int kept = 1;
  for (int index = 1; index < argc; ++index) {
    const std::string word = argv[index];
    const Flag* const flag =
        word.starts_with("--") ? find_flag(flags, word.substr(0, word.find('='))) : nullptr;
    if (flag == nullptr) {
      argv[kept++] = argv[index];
      continue;
    }
    words.push_back(word);
    if (!flag->value.empty() && word == flag->name() && index + 1 < argc)
      words.emplace_back(argv[++index]);
  }
  argc = std::min(argc, kept);
  argv[argc] = nullptr;
  return words;
}

void parse_flags(const Flags& flags, std::span<const std::string> words) {
  if (words.empty()) return;
  CLI::App app;
  app.option_defaults()->take_last();
  declare(app, flags);
  try {
    app.parse(words_to_parse(flags, words));
  } catch (const CLI::ParseError& error) {
    refuse(app, flags, error);
  }
  give_results(app, flags);
}

void parse_variables(const Flags& flags) {
  for (const Flag& flag : flags) {
    std::string variable = "RANKSIM" + flag.name().substr(1);
    for (char& letter : variable)
      letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
    const auto text = env_string(variable);
    if (text && (!flag.value.empty() || env_flag(variable, false)))
      give(flag, "environment variable " + variable, flag.value.empty() ? "true" : *text);
  }
}

}  // namespace ranksim::harness
