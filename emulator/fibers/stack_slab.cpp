#include "emulator/fibers/stack_slab.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstring>
#include <ranksim/errors.hpp>
#include <system_error>
#include <utility>

#include "core/support/sanitizers.hpp"

namespace ranksim::emulator {
namespace {

/// MADV_GUARD_INSTALL, which older C libraries lack.
constexpr int install_guard_advice = 102;

/// A multiple of every page size, and wider than most frames that lack stack probes.
constexpr std::size_t gap_size = std::size_t{64} << 10U;
/// Leaves half of the usual 65,530 mappings to the rest of the process.
constexpr int protected_count_max = 16384;
constexpr std::size_t canary_size = 4096;
constexpr std::size_t run_length = 64;
constexpr std::size_t spare_size_max = std::size_t{64} << 20U;

/// The last small slab of this thread, with its guards. Making them and touching fresh pages would
/// take a third of a short run.
struct Spare {
  Spare() = default;
  Spare(const Spare&) = delete;
  Spare& operator=(const Spare&) = delete;
  ~Spare() { keep({}, 0); }

  void keep(std::span<std::byte> slab, std::size_t slab_stack_size) {
    if (!memory.empty()) munmap(memory.data(), memory.size());
    memory = slab;
    stack_size = slab_stack_size;
  }

  std::span<std::byte> memory;
  std::size_t stack_size = 0;
};

thread_local Spare spare;

/// As `madvise` for each of `count` ranges that are `stride` apart, in few system calls. Returns
/// how many it has done, which is none before Linux 6.13.
int advise_each(std::byte* first, std::size_t size, std::size_t stride, int count, int advice) {
  const auto process = static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0));
  std::vector<iovec> ranges;
  int done = 0;
  while (process >= 0 && done < count) {
    ranges.clear();
    for (int index = done; index < std::min(count, done + IOV_MAX); ++index)
      ranges.push_back({first + (static_cast<std::size_t>(index) * stride), size});
    const long bytes =
        syscall(SYS_process_madvise, process, ranges.data(), ranges.size(), advice, 0);
    if (std::cmp_not_equal(bytes, ranges.size() * size)) break;
    done += static_cast<int>(ranges.size());
  }
  if (process >= 0) close(process);
  return done;
}

}  // namespace

StackSlab::StackSlab(int count, std::size_t stack_size, Guard best)
    : stack_size_((stack_size + gap_size - 1) / gap_size * gap_size),
      mapped_size_(static_cast<std::size_t>(count) * (gap_size + stack_size_)) {
  if (best == Guard::marker && spare.memory.size() == mapped_size_ &&
      spare.stack_size == stack_size_) {
    memory_ = std::exchange(spare.memory, {}).data();
    guarded_count_ = count;
    return;
  }
  memory_ =
      static_cast<std::byte*>(mmap(nullptr, mapped_size_, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0));
  if (memory_ == MAP_FAILED) {
    throw UsageError(
        fmt::format("cannot reserve {} MiB for the stacks of {} ranks ({}); lower stack_size",
                    mapped_size_ >> 20U, count, std::generic_category().message(errno)));
  }
  // One huge page would back several stacks in full.
  madvise(memory_, mapped_size_, MADV_NOHUGEPAGE);

  if (best == Guard::marker) {
    guarded_count_ =
        advise_each(memory_, gap_size, gap_size + stack_size_, count, install_guard_advice);
    // Each rank touches that page, and a fault for each would take longer.
    const auto page = static_cast<std::size_t>(getpagesize());
    advise_each(gap_below(1) - page, page, gap_size + stack_size_, count, MADV_POPULATE_WRITE);
  }
  while (best == Guard::marker && guarded_count_ < count &&
         madvise(gap_below(guarded_count_), gap_size, install_guard_advice) == 0) {
    ++guarded_count_;
  }
  // The lowest stack always gets a real guard, which stops a recursion that ran through canaries.
  const int limit = std::min(count, best == Guard::canary ? 1 : protected_count_max);
  while (guarded_count_ < limit && mprotect(gap_below(guarded_count_), gap_size, PROT_NONE) == 0) {
    ++guarded_count_;
  }
}

StackSlab::~StackSlab() {
  const bool is_guarded = gap_below(guarded_count_) == memory_ + mapped_size_;
  if (is_guarded && mapped_size_ <= spare_size_max && !detail::sanitizers::is_watching()) {
    spare.keep({memory_, mapped_size_}, stack_size_);
  } else {
    munmap(memory_, mapped_size_);
  }
}

std::byte* StackSlab::gap_below(int index) const {
  return memory_ + (static_cast<std::size_t>(index) * (gap_size + stack_size_));
}

std::span<std::byte> StackSlab::stack(int index) const {
  return {gap_below(index) + gap_size, stack_size_};
}

void StackSlab::free_pages(int index) const {
  madvise(stack(index).data(), stack_size_, MADV_DONTNEED);
}

void StackSlab::take_all() {
  const std::size_t runs = mapped_size_ / (gap_size + stack_size_) / run_length;
  // Unmapping all at once costs less, which in a smaller job matters more than the memory.
  constexpr std::size_t runs_min = 512;
  given_back_.assign(runs >= runs_min ? runs : 0, 0);
}

void StackSlab::give_back(int index) {
  const std::size_t run = static_cast<std::size_t>(index) / run_length;
  if (run >= given_back_.size() || std::cmp_less(++given_back_[run], run_length)) return;
  const std::size_t size = run_length * (gap_size + stack_size_);
  madvise(memory_ + (run * size), size, MADV_DONTNEED);
}

bool StackSlab::is_overflow(int index, const void* address) const {
  const auto fault = reinterpret_cast<std::uintptr_t>(address);
  return fault < reinterpret_cast<std::uintptr_t>(stack(index).data()) &&
         fault >= reinterpret_cast<std::uintptr_t>(memory_);
}

bool StackSlab::canary_died(int index) const {
  if (index < guarded_count_) return false;
  // The canary is a page of zeros, which takes no memory for as long as it is only read.
  static constexpr std::array<std::byte, canary_size> zeros{};
  return std::memcmp(stack(index).data() - canary_size, zeros.data(), canary_size) != 0;
}

}  // namespace ranksim::emulator
