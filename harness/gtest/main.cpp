#include <fmt/core.h>

#include <ranksim/gtest.hpp>

#include "core/support/text.hpp"
#include "harness/gtest/flags.hpp"

int main(int argc, char** argv) {
  constexpr int bad_input = 2;
  ::testing::InitGoogleTest(&argc, argv);
  try {
    ranksim::init_test_flags(argc, argv);
    ranksim::harness::with_test_flags({});  // Reports a bad variable once, and before any test.
  } catch (const ranksim::UsageError& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return bad_input;
  }
  if (argc > 1) {
    // GoogleTest has printed its help for --help, and for an unknown flag of its own.
    const std::string_view argument = argv[1];
    const bool wants_help = argument == "--help" || argument == "-h";
    if (!wants_help)
      fmt::print(stderr, "error: unknown argument {}\n", ranksim::detail::quote(argument));
    fmt::print(wants_help ? stdout : stderr,
               "\nranksim's flags, which RANKSIM_BACKEND and so on also set:\n"
               "  --backend NAME  where the ranks run, for tests that do not say\n"
               "  --share-gpu     on nccl, let several ranks use one GPU\n"
               "  --ranks N       run every test on N ranks\n"
               "  --seed S        the seed, for tests that do not set one\n");
    return wants_help ? 0 : bad_input;
  }
  constexpr int backend_unavailable = 3;
  const int status = RUN_ALL_TESTS();
  return ranksim::harness::was_backend_unavailable() ? backend_unavailable : status;
}
