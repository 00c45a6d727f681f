#include <fmt/core.h>

#include <ranksim/gtest.hpp>

#include "core/support/text.hpp"
#include "harness/gtest/flags.hpp"
#include "harness/gtest/recorded_test.hpp"

namespace {

using namespace ranksim;

constexpr int bad_input = 2;
constexpr int backend_unavailable = 3;

/// GoogleTest has printed its help for --help, and for an unknown flag of its own.
int print_help(std::string_view argument) {
  const bool wants_help = argument == "--help" || argument == "-h";
  if (!wants_help) fmt::print(stderr, "error: unknown argument {}\n", detail::quote(argument));
  fmt::print(wants_help ? stdout : stderr, "\n{}", harness::test_flags_help());
  return wants_help ? 0 : bad_input;
}

}  // namespace

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  try {
    init_test_flags(argc, argv);
    if (argc > 1) return print_help(argv[1]);
    const std::string replay = harness::test_flags().replay;
    const int status = RUN_ALL_TESTS();
    if (!replay.empty()) harness::require_replayed(replay);
    return harness::was_backend_unavailable ? backend_unavailable : status;
  } catch (const UsageError& error) {
    fmt::print(stderr, "error: {}\n", detail::printable(error.what()));
    return bad_input;
  }
}
