#include "harness/gtest/flags.hpp"

#include <algorithm>
#include <ranksim/gtest.hpp>

#include "core/support/reject.hpp"
#include "harness/gtest/recorded_test.hpp"
#include "harness/replay/trap.hpp"
#include "harness/run/outcome.hpp"

namespace ranksim {
namespace harness {
namespace {

using detail::reject;

std::vector<std::string> given_words;

void require_compatible(const TestFlags& flags) {
  const bool searches = flags.search.is_asked_for();
  const char* const search = flags.search.has_seeds ? "--seeds" : "--plans";
  if (flags.search.has_seeds && flags.search.options.plans > 0)
    reject({}, "--seeds and --plans: expected one of them, since a search varies one thing");
  flags.search.require_consistent(flags.search.has_seeds);
  // Its variable may well be set once, for all runs.
  const auto is_jobs = [](const std::string& word) { return word.starts_with("--jobs"); };
  if (!searches && std::ranges::any_of(given_words, is_jobs))
    reject({}, "--jobs: expected --seeds too, since only a search has runs to make at once");
  if (searches && !flags.replay.empty())
    reject({}, "{} and --replay: expected one of them, since a recording has its own seed", search);
  const Options options = flags.options.values();
  for (const auto& [flag, is_set] : {std::pair{search, searches},
                                     {"--replay", !flags.replay.empty()},
                                     {"--stop-at", flags.inspection.stop_at.has_value()},
                                     {"--break", flags.inspection.trap}}) {
    if (is_set && detail::is_real(options))
      reject({}, "{} needs the emulator, but the backend is {}", flag, name_of(*options.backend));
  }
}

}  // namespace

Flags TestFlags::flags() {
  Flags all;
  options.add_to(all, OptionFlags::Use::test);
  search.add_to(all, "Search N seeds of the tests that set none, and shrink a failure");
  all.push_back(path_flag("--replay", "Run a recording's test as it was recorded", replay));
  add_replay_flags(all, inspection);
  return all;
}

TestFlags test_flags() {
  TestFlags given;
  const Flags flags = given.flags();
  parse_variables(flags);
  parse_flags(flags, given_words);
  require_compatible(given);
  Duration& patience = given.search.options.patience;
  patience = given.options.values().limits.patience.value_or(patience);
  return given;
}

Options with_test_flags(Options options, const TestFlags& flags) {
  flags.options.fill_in(options);
  return for_a_cpp_program(std::move(options));
}

std::string test_flags_help() {
  std::string text =
      "ranksim's flags, which RANKSIM_BACKEND, RANKSIM_STOP_AT and so on also set:\n";
  TestFlags unused;
  for (const Flag& flag : unused.flags())
    text += fmt::format("  {:<18}{}\n", flag.name() + " " + flag.value, flag.help);
  return text;
}

}  // namespace harness

void init_test_flags(int& argc, char** argv) {
  using namespace harness;
  TestFlags unused;
  std::ranges::copy(extract_flags(unused.flags(), argc, argv), std::back_inserter(given_words));
  const TestFlags flags = test_flags();
  if (GTEST_FLAG_GET(list_tests)) return;
  if (!flags.replay.empty()) select_recorded_test(flags.replay);
  if (flags.inspection.trap) enter_debugger();
}

}  // namespace ranksim
