#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace ranksim::emulator {

/// How a stack is kept from growing into the one below it.
enum class Guard {
  /// MADV_GUARD_INSTALL, from Linux 6.13. It needs no mapping of its own.
  marker,
  /// mprotect, which splits the mapping, and so meets vm.max_map_count near 32,000 stacks.
  protection,
  /// None: the gap below the stack is checked for writes whenever its fiber suspends.
  canary,
};

/// The stacks of all ranks, in one mapping. Only the pages that a rank touches take memory.
class StackSlab {
 public:
  /// Falls back from `best` to the next kind of guard that this system allows. Throws
  /// UsageError if there is not enough address space.
  StackSlab(int count, std::size_t stack_size, Guard best = Guard::marker);
  StackSlab(const StackSlab&) = delete;
  StackSlab& operator=(const StackSlab&) = delete;
  ~StackSlab();

  std::span<std::byte> stack(int index) const;

  /// Gives the memory of a stack that is no longer in use back to the system.
  void free_pages(int index) const;
  /// All stacks are in use from now on.
  void take_all();
  /// As `free_pages`, but cheaper: in a large slab it frees a run of stacks with the last of them.
  void give_back(int index);

  /// Whether a fault at `address` means that stack `index` has overflowed.
  bool is_overflow(int index, const void* address) const;
  /// Whether a stack without a real guard has been seen to overflow.
  bool canary_died(int index) const;

 private:
  std::byte* gap_below(int index) const;

  std::size_t stack_size_;
  std::size_t mapped_size_;
  std::byte* memory_;
  /// Stacks from this one on have only a canary.
  int guarded_count_ = 0;
  /// How many of each run have been given back.
  std::vector<int> given_back_;
};

}  // namespace ranksim::emulator
