#include "harness/gtest/flags.hpp"

#include <algorithm>
#include <array>
#include <ranksim/gtest.hpp>

#include "core/model/flag_values.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "harness/gtest/recorded_test.hpp"
#include "harness/replay/trap.hpp"
#include "harness/search/search.hpp"

namespace ranksim {
namespace harness {
namespace {

using namespace detail;
using Text = std::string_view;

/// A flag, and the environment variable that stands in for it under ctest.
struct Setting {
  bool is_switch() const { return value.empty(); }

  Text flag;
  Text value;
  const char* variable;
  Text help;
  void (*parse)(Text text, TestFlags& flags);
};

std::string parse_path(Text text) {
  if (text.empty()) reject({}, "expected a path, got an empty one");
  return std::string(text);
}

constexpr auto settings = std::to_array<Setting>({
    {"--backend", "NAME", "RANKSIM_BACKEND", "where the ranks run, for tests that do not say",
     [](Text text, TestFlags& to) { to.backend = parse_name<Backend>(text); }},
    {"--share-gpu", "", "RANKSIM_SHARE_GPU", "on nccl, let several ranks use one GPU",
     [](Text, TestFlags& to) { to.share_gpu = true; }},
    {"--strict", "", "RANKSIM_STRICT", "make errors of all warnings",
     [](Text, TestFlags& to) { to.is_strict = true; }},
    {"--ranks", "N", "RANKSIM_RANKS", "run every test on N ranks",
     [](Text text, TestFlags& to) { to.ranks = parse_ranks(text); }},
    {"--seed", "S", "RANKSIM_SEED", "the seed, for tests that do not set one",
     [](Text text, TestFlags& to) { to.seed = parse_seed(text); }},
    {"--seeds", "N", "RANKSIM_SEEDS", "search N seeds of those tests, and shrink a failure",
     [](Text text, TestFlags& to) {
       to.search.seeds = parse_seeds(text);
       to.searches = true;
     }},
    {"--jobs", "J", "RANKSIM_JOBS", "a search's runs at once (default: one for each core)",
     [](Text text, TestFlags& to) { to.search.jobs = parse_jobs(text); }},
    {"--patience", "TIME", "RANKSIM_PATIENCE",
     "how long a rank may run without a call (default: 30s; in a search, 5s)",
     [](Text text, TestFlags& to) { to.patience = to.search.patience = parse_timeout(text); }},
    {"--record-dir", "DIR", "RANKSIM_RECORD_DIR",
     "where a failure's recording goes (default: ranksim-failures)",
     [](Text text, TestFlags& to) { to.search.record_dir = parse_record_dir(text); }},
    {"--replay", "FILE", "RANKSIM_REPLAY", "run a recording's test as it was recorded",
     [](Text text, TestFlags& to) { to.replay = parse_path(text); }},
    {"--stop-at", "EVENT", "RANKSIM_STOP_AT", "show the ranks and the store after this event",
     [](Text text, TestFlags& to) { to.stop_at = parse_count(text, "number of an event"); }},
    {"--break", "", "RANKSIM_BREAK", "trap into gdb at the culprit's failing call",
     [](Text, TestFlags& to) { to.traps = true; }},
    {"--trace", "PATH", "RANKSIM_TRACE", "write Chrome trace JSON; into a folder, one for each run",
     [](Text text, TestFlags& to) { to.trace = parse_path(text); }},
    {"--html", "PATH", "RANKSIM_HTML", "write a page with the timeline; likewise",
     [](Text text, TestFlags& to) { to.html = parse_path(text); }},
});

std::vector<std::pair<const Setting*, std::string>> command_line;
bool backend_was_unavailable = false;

void parse(const Setting& setting, Text source, Text text, TestFlags& flags) {
  try {
    setting.parse(text, flags);
  } catch (const UsageError& error) {
    reject({}, "{}: {}", source, error.what());
  }
}

void require_compatible(const TestFlags& flags) {
  // Its variable may well be set once, for all runs.
  const auto is_jobs = [](const auto& given) { return given.first->flag == "--jobs"; };
  if (!flags.searches && std::ranges::any_of(command_line, is_jobs))
    reject({}, "--jobs: expected --seeds too, since only a search has runs to make at once");
  if (flags.searches && !flags.replay.empty())
    reject({}, "--seeds and --replay: expected one of them, since a recording has its own seed");
  if (flags.backend.value_or(Backend::emulator) == Backend::emulator) return;
  for (const auto& [flag, is_set] : {std::pair{"--seeds", flags.searches},
                                     {"--replay", !flags.replay.empty()},
                                     {"--stop-at", flags.stop_at.has_value()},
                                     {"--break", flags.traps}}) {
    if (is_set)
      reject({}, "{} needs the emulator, but the backend is {}", flag, name_of(*flags.backend));
  }
}

}  // namespace

TestFlags test_flags() {
  TestFlags flags;
  for (const Setting& setting : settings) {
    const auto text = env_string(setting.variable);
    if (text && (!setting.is_switch() || env_flag(setting.variable, false)))
      parse(setting, fmt::format("environment variable {}", setting.variable), *text, flags);
  }
  for (const auto& [setting, text] : command_line) parse(*setting, setting->flag, text, flags);
  require_compatible(flags);
  return flags;
}

Options with_test_flags(Options options, const TestFlags& flags) {
  if (!options.backend) options.backend = flags.backend;
  if (!options.seed) options.seed = flags.seed;
  options.ranks = flags.ranks.value_or(options.ranks);
  if (!options.limits.patience) options.limits.patience = flags.patience;
  options.share_gpu |= flags.share_gpu;
  options.strict |= flags.is_strict;
  return options;
}

std::string test_flags_help() {
  std::string text =
      "ranksim's flags, which RANKSIM_BACKEND, RANKSIM_STOP_AT and so on also set:\n";
  for (const Setting& each : settings)
    text += fmt::format("  {:<18}{}\n", fmt::format("{} {}", each.flag, each.value), each.help);
  return text;
}

void note_unavailable_backend() { backend_was_unavailable = true; }
bool was_backend_unavailable() { return backend_was_unavailable; }

}  // namespace harness

void init_test_flags(int& argc, char** argv) {
  using namespace harness;
  int kept = 1;
  for (int index = 1; index < argc; ++index) {
    const Text argument = argv[index];
    const Text flag = argument.substr(0, argument.find('='));
    const bool has_value = flag.size() < argument.size();
    const auto* const setting = std::ranges::find(settings, flag, &Setting::flag);
    if (setting == settings.end()) {
      argv[kept++] = argv[index];
    } else if (setting->is_switch()) {
      if (has_value) reject({}, "{}: expected no value, got {}", flag, quote(argument));
      command_line.emplace_back(setting, "");
    } else if (has_value) {
      command_line.emplace_back(setting, argument.substr(flag.size() + 1));
    } else if (index + 1 < argc && !Text(argv[index + 1]).starts_with("--")) {
      command_line.emplace_back(setting, argv[++index]);
    } else {
      reject({}, "{}: expected a value after it", flag);
    }
  }
  argc = std::min(argc, kept);
  argv[argc] = nullptr;

  const TestFlags flags = test_flags();
  if (GTEST_FLAG_GET(list_tests)) return;
  if (!flags.replay.empty()) select_recorded_test(flags.replay);
  if (flags.traps) enter_debugger();
}

}  // namespace ranksim
