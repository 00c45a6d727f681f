// A program in which rank 1 fails as the variable FAILURE says, under each way of running it.
// With `cli` for its first argument, this is the `ranksim` command with the workload `subject`.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <map>
#include <ranksim/cli.hpp>
#include <ranksim/gtest.hpp>
#include <ranksim/scenario.hpp>
#include <thread>

namespace {

using namespace ranksim;
using namespace std::chrono_literals;

[[gnu::noinline]] int descend(int levels) {  // NOLINT(misc-no-recursion)
  auto* const frame = static_cast<volatile char*>(__builtin_alloca(1000));
  frame[0] = 1;
  return levels == 0 ? 0 : descend(levels - 1) + frame[0];
}

void spin(Rank&) {
  static volatile bool is_ready = false;
  while (!is_ready) {
  }
}

void overlook_a_timeout(Rank& self) {
  const Work work = self.world().recv_async(self.zeros({1}), 0, {.timeout = 2s});
  self.synchronize();
}

void work_for_ever(Rank& self) {
  std::cout << "working" << std::endl;  // NOLINT(performance-avoid-endl): it is read meanwhile
  while (true) self.compute(1us);
}

// NOLINTBEGIN(concurrency-mt-unsafe): these are the bugs
void exit_in_a_child(Rank& self) {
  const pid_t child = fork();
  if (child == 0) std::exit(3);
  int status = 0;
  waitpid(child, &status, 0);
  if (WEXITSTATUS(status) != 3) self.fail("the child's status is lost");
}

const std::map<std::string, void (*)(Rank&)> failures{
    {"none", [](Rank&) {}},
    {"expect", [](Rank& self) { EXPECT_EQ(self.rank(), 0); }},
    {"expect_on_a_thread", [](Rank&) { std::thread([] { ADD_FAILURE(); }).join(); }},
    {"exit_on_a_thread", [](Rank&) { std::thread([] { std::exit(0); }).join(); }},
    {"exit_in_a_child", exit_in_a_child},
    {"fail", [](Rank& self) { self.fail("planted"); }},
    {"throw", [](Rank&) { throw std::out_of_range("planted"); }},
    {"wait", [](Rank& self) { self.world().barrier(); }},
    {"overlook", overlook_a_timeout},
    {"exit", [](Rank&) { std::exit(0); }},
    {"_exit", [](Rank&) { _exit(0); }},
    {"abort", [](Rank&) { std::abort(); }},
    {"segfault", [](Rank&) { static_cast<void>(std::raise(SIGSEGV)); }},
    {"trap", [](Rank&) { static_cast<void>(std::raise(SIGTRAP)); }},
    {"overflow", [](Rank&) { descend(1'000'000'000); }},
    {"spin", spin},
    {"endless", work_for_ever}};
// NOLINTEND(concurrency-mt-unsafe)

/// The failure comes after the last call, where no other rank would notice it.
void subject(Rank& self) {
  self.world().barrier();
  if (self.rank() == 1 && self.attempt() == 0) failures.at(env_string("FAILURE", "none"))(self);
}

Options options() {
  return {.ranks = 3,
          .timeout = 20s,
          .limits = {.patience = env_string("FAILURE", "") == "spin" ? 1s : 60s}};
}

Options options_on(Backend backend) {
  Options on = options();
  on.backend = backend;
  return on;
}

SearchOptions search() {
  return {.seeds = 2, .patience = options().limits.patience.value(), .record_dir = ""};
}

void expect_passed(const Report& report) { EXPECT_TRUE(report.passed()) << report.to_text(); }

TEST(Way, RankTest) { run_test(options(), subject); }

TEST(Way, Restarts) {
  Options restarting = options();
  restarting.restarts = 1;
  run_test(restarting, subject);
}

TEST(Way, Run) { expect_passed(run(options(), subject)); }
TEST(Way, RunOnTcp) { expect_passed(run(options_on(Backend::tcp), subject)); }

TEST(Way, Explore) {
  const Exploration found = explore(options(), subject, search());
  EXPECT_TRUE(found.passed()) << found.to_text();
}

TEST(Way, Shrink) { expect_passed(shrink(options(), subject, search())); }

TEST(Way, Replay) {
  const std::string path = env_string("RECORDING", "");
  run(options(), [](Rank& self) { self.world().barrier(); }, {.record = path});
  expect_passed(replay(path, subject));
}

TEST(Later, StillRuns) {
  run_test({}, [](Rank& self) { self.world().barrier(); });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "cli") {
    register_workload("subject", [](auto&) { return subject; });
    return cli_main(argc - 1, argv + 1);
  }
  ::testing::InitGoogleTest(&argc, argv);
  init_test_flags(argc, argv);
  return RUN_ALL_TESTS();
}
