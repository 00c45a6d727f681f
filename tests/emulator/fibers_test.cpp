#include <cerrno>
#include <csignal>
#include <cstring>

#include "emulator/fibers/mishap_catcher.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

RANK_TEST(Fibers, RanksThatBlockInsideCatchKeepTheirOwnExceptions, {.ranks = 4}) {
  const std::string own = "from rank " + std::to_string(self.rank());
  const auto recover = [&] {
    try {
      throw std::runtime_error(own);
    } catch (...) {
      self.world().barrier();
      throw;
    }
  };
  EXPECT_EQ(error_of<std::runtime_error>(recover), own);
}

RANK_TEST(Fibers, RanksMayBlockInADestructorThatAnExceptionRuns, {.ranks = 4}) {
  struct Meeting {
    ~Meeting() {
      this_rank().world().barrier();
      *in_flight = std::uncaught_exceptions();
    }
    int* in_flight;
  };
  int in_flight = -1;
  const bool throws = self.rank() % 2 == 0;

  error_of<std::runtime_error>([&] {
    const Meeting meeting{&in_flight};
    if (throws) throw std::runtime_error("unwinding");
  });

  EXPECT_EQ(in_flight, throws ? 1 : 0);
}

RANK_TEST(Fibers, EachRankHasItsOwnErrno, {.ranks = 4}) {
  errno = 100 + self.rank();
  self.compute(1ms);
  EXPECT_EQ(errno, 100 + self.rank());
}

TEST(Fibers, ARunInsideACatchLeavesTheCallersExceptionAlone) {
  try {
    throw std::runtime_error("outer");
  } catch (...) {
    run_test({}, [](Rank&) { EXPECT_FALSE(std::current_exception()); });
    EXPECT_ERROR(throw, std::runtime_error, "outer");
  }
}

/// Takes about a kibibyte of stack for each level.
[[gnu::noinline]] int descend(int levels) {  // NOLINT(misc-no-recursion)
  auto* const frame = static_cast<volatile char*>(__builtin_alloca(1000));
  frame[0] = 1;
  return levels == 0 ? 0 : descend(levels - 1) + frame[0];
}

RANK_TEST(Stack, ItsSizeIsAnOption, {.stack_size = 8 << 20}) { EXPECT_EQ(descend(4000), 4000); }

::testing::AssertionResult overflows(const Options& options, const Program& program, int rank) {
  const Report report = run(options, program);
  if (auto only = has_only(report, "rank_lost", {rank}); !only) return only;
  return contains(report.findings[0].message, "stack");
}

TEST(Stack, AnOverflowNamesItsRank) {
  const auto program = [](Rank& self) { descend(self.rank() == 2 ? 4000 : 10); };
  const Options options{.ranks = 4, .stack_size = 128 << 10};
  EXPECT_TRUE(overflows(options, program, 2));
  for (const char* const part : {"128 KiB", "stack_size"})
    EXPECT_TRUE(contains(run(options, program).to_text(), part));
}

TEST(Stack, StacksThatAnEarlierRunLeftHaveTheRightSizeAndTheirGuards) {
  const auto program = [](Rank& self) { descend(self.rank() == 1 ? 200 : 10); };
  // These two take equally much address space.
  const Options large{.ranks = 3, .stack_size = 320 << 10};
  const Options small{.ranks = 6, .stack_size = 128 << 10};
  EXPECT_TRUE(run(large, program).passed());
  EXPECT_TRUE(run(small, [](Rank&) {}).passed());
  EXPECT_TRUE(overflows(small, program, 1));
  EXPECT_TRUE(run(large, program).passed());
}

TEST(Stack, SoDoesOneFrameThatWouldLeapOverTheGuard) {
  const auto program = [](Rank& self) {
    if (self.rank() != 3) return;
    static_cast<volatile char*>(
        __builtin_alloca(static_cast<std::size_t>(self.size()) * 200'000))[0] = 1;
  };
  EXPECT_TRUE(overflows({.ranks = 4}, program, 3));
}

TEST(StackDeathTest, OlderKernelsGetAProtectedPageOrElseACanary) {
  using emulator::Guard;
  const auto overflow = [](Guard guard) {
    const emulator::StackSlab stacks(3, 64 << 10, guard);
    emulator::MishapCatcher catcher(stacks, {});
    catcher.enter(2, nullptr);
    std::memset(stacks.stack(2).data() - 8, 1, 8);
    catcher.leave();
  };
  EXPECT_DEATH(overflow(Guard::protection), "stack overflow in rank 2");
  EXPECT_EXIT(overflow(Guard::canary), ::testing::KilledBySignal(SIGABRT),
              "stack overflow in rank 2");
}

}  // namespace
}  // namespace ranksim::tests
