#include "core/support/sanitizers.hpp"

// Declared here, because Clang has <sanitizer/...> only where its runtime is installed.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom,
                                                  std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** bottom,
                                                   std::size_t* size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* begin, std::size_t size);
[[gnu::weak]] void* __asan_addr_is_in_fake_stack(void* fake_stack, void* address, void** begin,
                                                 void** end);
[[gnu::weak]] void __lsan_ignore_object(const void* address);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace ranksim::detail::sanitizers {
namespace {

/// Reads through red zones, so it must not be instrumented.
[[gnu::no_sanitize_address, gnu::noinline]] void* word_at(const void* begin, std::size_t index) {
  return static_cast<void* const volatile*>(begin)[index];
}

void ignore_pointees(const void* begin, std::size_t size) {
  for (std::size_t index = 0; index < size / sizeof(void*); ++index) {
    if (const void* const word = word_at(begin, index)) __lsan_ignore_object(word);
  }
}

}  // namespace

// Not instrumented, since its own frame must not be on the fake stack that it may be freeing.
[[gnu::no_sanitize_address]] void begin_stack_switch(void** fake_stack, StackBounds target) {
  if (__sanitizer_start_switch_fiber == nullptr) return;
  __sanitizer_start_switch_fiber(fake_stack, target.bottom, target.size);
}

[[gnu::no_sanitize_address]] StackBounds end_stack_switch(void* fake_stack) {
  StackBounds left;
  if (__sanitizer_finish_switch_fiber != nullptr) {
    __sanitizer_finish_switch_fiber(fake_stack, &left.bottom, &left.size);
  }
  return left;
}

bool is_watching() { return __asan_unpoison_memory_region != nullptr; }

void unpoison(const void* begin, std::size_t size) {
  if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(begin, size);
}

void forgive_leaks_from(const void* begin, std::size_t size, void* fake_stack) {
  if (__lsan_ignore_object == nullptr) return;
  ignore_pointees(begin, size);
  if (fake_stack == nullptr) return;
  // With detect_stack_use_after_return, locals live in fake frames that the real stack points to.
  for (std::size_t index = 0; index < size / sizeof(void*); ++index) {
    void* first = nullptr;
    void* last = nullptr;
    if (__asan_addr_is_in_fake_stack(fake_stack, word_at(begin, index), &first, &last) != nullptr) {
      ignore_pointees(
          first, static_cast<std::size_t>(static_cast<char*>(last) - static_cast<char*>(first)));
    }
  }
}

}  // namespace ranksim::detail::sanitizers
