#include "core/memory/machine_memory.hpp"

#include <filesystem>

#include "core/memory/memory_watch.hpp"
#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using detail::MachineMemory;

constexpr std::int64_t gibibyte = std::int64_t{1} << 30U;

/// The kernel's files for a machine of 32 GiB, whose margin is so 1 GiB.
class MadeUpMachine : public ::testing::Test {
 protected:
  MadeUpMachine() { set_available(20 * gibibyte); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root.path(name)).parent_path());
    root.write(name, text);
  }

  void set_available(std::int64_t bytes) const {
    write("proc/meminfo", "MemTotal:       33554432 kB\nMemFree:    1 kB\nMemAvailable:   " +
                              std::to_string(bytes / 1024) + " kB\n");
  }

  MachineMemory machine() const { return MachineMemory(root.path("")); }

  ScratchFolder root;
};

TEST_F(MadeUpMachine, HasWhatTheKernelSaysLessAMargin) {
  EXPECT_EQ(machine().total(), 32 * gibibyte);
  EXPECT_EQ(machine().spare(), 19 * gibibyte);
}

TEST_F(MadeUpMachine, TheLimitOfAControlGroupAboveHoldsAndItsCacheIsFree) {
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", std::to_string(8 * gibibyte) + "\n");
  write("sys/fs/cgroup/job/memory.current", std::to_string(7 * gibibyte) + "\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 5\ninactive_file 1000\nactive_file 24\n");
  EXPECT_EQ(machine().total(), 8 * gibibyte);
  EXPECT_EQ(machine().spare(), gibibyte + 1024 - (gibibyte / 4));
}

TEST_F(MadeUpMachine, AContainerSeesOnlyTheTopOfVersionOne) {
  write("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", std::to_string(2 * gibibyte) + "\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", std::to_string(2 * gibibyte) + "\n");
  EXPECT_EQ(machine().total(), 2 * gibibyte);
  EXPECT_LT(machine().spare(), 0);
}

TEST_F(MadeUpMachine, FreeSwapCounts) {
  write("proc/meminfo", "MemTotal: 33554432 kB\nMemAvailable: 0 kB\nSwapFree: 3145728 kB\n");
  EXPECT_EQ(machine().spare(), 2 * gibibyte);
}

TEST_F(MadeUpMachine, AWatchEndsAGrowingProcessBeforeTheKernelWould) {
  set_available(gibibyte / 2);
  const auto fill_the_machine = [&] {
    const MachineMemory memory = machine();
    const detail::MemoryWatch watch(memory);
    const std::vector<char> large(gibibyte, 1);
  };
  EXPECT_EXIT(fill_the_machine(), ::testing::ExitedWithCode(2),
              "error: out of memory: .* limit of 32768 MiB");
}

TEST_F(MadeUpMachine, AWatchSparesALargeProcessThatHasStoppedGrowing) {
  set_available(gibibyte / 2);
  const auto compute_on_a_full_machine = [&] {
    const MachineMemory memory = machine();
    const std::vector<char> large(std::size_t{80} << 20U, 1);
    const detail::MemoryWatch watch(memory);
    for (const std::clock_t start = std::clock(); std::clock() - start < CLOCKS_PER_SEC / 5;) {
    }
    _exit(0);
  };
  EXPECT_EXIT(compute_on_a_full_machine(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace ranksim::tests
