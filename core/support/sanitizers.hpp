#pragma once

#include <cstddef>

// The sanitizers' runtime is found by weak symbols, so these also serve a user's sanitized program
// that links an ordinary build of ranksim. Without the runtime they do nothing.
namespace ranksim::detail::sanitizers {

/// Whether the program has AddressSanitizer, even if ranksim was built without it.
bool is_watching();

struct StackBounds {
  const void* bottom = nullptr;
  std::size_t size = 0;
};

/// Call just before leaving a stack. `fake_stack` is null if it is being left for good.
void begin_stack_switch(void** fake_stack, StackBounds target);
/// Call first thing on the other stack. Returns the bounds of the one that was left.
StackBounds end_stack_switch(void* fake_stack);

/// Clears the red zones that abandoned frames left in a stack.
void unpoison(const void* begin, std::size_t size);

/// Tells LeakSanitizer that whatever this memory points to is leaked on purpose, as a stopped
/// rank's own heap is. `fake_stack` belongs to the stack that the memory is part of, if any.
void forgive_leaks_from(const void* begin, std::size_t size, void* fake_stack = nullptr);

}  // namespace ranksim::detail::sanitizers
