#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/support/callback.hpp"

namespace ranksim::emulator {

/// A stack that runs only when told to, and keeps its own errno and exception state. The *host* is
/// whatever resumes it: the emulator's loop, on the thread's own stack.
class Fiber {
 public:
  /// `body` must not throw. It begins at the first `resume`.
  Fiber(std::span<std::byte> stack, detail::Callback body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  /// An unfinished fiber is abandoned where it stands: no destructor or handler of its runs. An
  /// exception could not do this, since `catch (...)` swallows one and a destructor cannot pass it.
  ~Fiber();

  /// From the host: runs the fiber until it suspends or ends.
  void resume();
  /// From the fiber.
  void suspend();
  bool finished() const;

  /// Asks the processor for the memory that `resume` will touch first.
  void prefetch() const;
  /// Only for prefetching.
  const void* state() const { return state_.get(); }

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace ranksim::emulator
