#include "harness/gtest/flags.hpp"

#include <algorithm>
#include <array>
#include <ranksim/gtest.hpp>

#include "core/rank/options.hpp"
#include "core/rank/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim {
namespace harness {
namespace {

using namespace detail;

struct Settings {
  std::optional<Backend> backend;
  std::optional<int> ranks;
  std::optional<std::uint64_t> seed;
};

/// A flag, and the environment variable that stands in for it under ctest.
struct Setting {
  std::string_view flag;
  const char* variable;
  void (*parse)(std::string_view text, Settings& settings);
};

constexpr std::array<Setting, 3> known_settings{{
    {"--backend", "RANKSIM_BACKEND",
     [](std::string_view text, Settings& to) { to.backend = parse_backend(text); }},
    {"--ranks", "RANKSIM_RANKS",
     [](std::string_view text, Settings& to) { to.ranks = parse_ranks(text); }},
    {"--seed", "RANKSIM_SEED",
     [](std::string_view text, Settings& to) { to.seed = parse_seed(text); }},
}};

Settings from_flags;
bool flags_share_gpu = false;
bool backend_was_unavailable = false;

void parse(const Setting& setting, std::string_view source, std::string_view text,
           Settings& settings) {
  try {
    setting.parse(text, settings);
  } catch (const UsageError& error) {
    reject({}, "{}: {}", source, error.what());
  }
}

}  // namespace

Options with_test_flags(Options options) {
  Settings from_environment;
  for (const Setting& setting : known_settings) {
    if (const auto text = env_string(setting.variable)) {
      parse(setting, fmt::format("environment variable {}", setting.variable), *text,
            from_environment);
    }
  }
  for (const Settings& settings : {from_flags, from_environment}) {
    if (!options.backend) options.backend = settings.backend;
    if (!options.seed) options.seed = settings.seed;
  }
  options.ranks = from_flags.ranks.value_or(from_environment.ranks.value_or(options.ranks));
  options.share_gpu |= flags_share_gpu || env_flag("RANKSIM_SHARE_GPU", false);
  return options;
}

void note_unavailable_backend() { backend_was_unavailable = true; }
bool was_backend_unavailable() { return backend_was_unavailable; }

}  // namespace harness

void init_test_flags(int& argc, char** argv) {
  int kept = 1;
  for (int index = 1; index < argc; ++index) {
    const std::string_view argument = argv[index];
    const std::string_view flag = argument.substr(0, argument.find('='));
    const auto* const setting =
        std::ranges::find(harness::known_settings, flag, &harness::Setting::flag);
    if (argument == "--share-gpu") {
      harness::flags_share_gpu = true;
    } else if (setting == harness::known_settings.end()) {
      argv[kept++] = argv[index];
    } else if (flag.size() < argument.size()) {
      parse(*setting, flag, argument.substr(flag.size() + 1), harness::from_flags);
    } else if (++index < argc) {
      parse(*setting, flag, argv[index], harness::from_flags);
    } else {
      detail::reject({}, "{}: expected a value after it", flag);
    }
  }
  argc = std::min(argc, kept);
  argv[argc] = nullptr;
}

}  // namespace ranksim
