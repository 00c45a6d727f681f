#include "emulator/fibers/fiber.hpp"

#include <cxxabi.h>

#include <boost/context/fiber.hpp>
#include <cerrno>
#include <csetjmp>
#include <cstring>

#include "core/support/assert.hpp"
#include "core/support/pool.hpp"
#include "core/support/sanitizers.hpp"

namespace ranksim::emulator {
namespace {

namespace sanitizers = detail::sanitizers;

/// What a thread has one of, and each rank needs its own of. Without this, two ranks that block
/// inside `catch` would rethrow each other's exceptions.
struct ThreadState {
  /// The Itanium ABI's __cxa_eh_globals.
  struct Exceptions {
    void* caught = nullptr;
    unsigned int uncaught = 0;
  };

  void swap_with_thread() {
    Exceptions current;
    std::memcpy(static_cast<void*>(&current), globals, sizeof current);
    std::memcpy(globals, &exceptions, sizeof exceptions);
    exceptions = current;
    std::swap(error_number, *threads_errno);
  }

  Exceptions exceptions;
  int error_number = 0;

  // A fiber stays on the thread that made it.
  void* globals = abi::__cxa_get_globals();
  int* threads_errno = &errno;
};

/// Frees the exceptions whose handlers the running fiber will never leave.
void end_all_catches() {
  const auto any_caught = [] {
    void* caught = nullptr;
    std::memcpy(static_cast<void*>(&caught), abi::__cxa_get_globals(), sizeof caught);
    return caught != nullptr;
  };
  while (any_caught()) abi::__cxa_end_catch();
}

/// Lends Boost a stack that the slab owns.
struct BorrowedStack {
  boost::context::stack_context allocate() const {
    boost::context::stack_context borrowed;
    borrowed.size = stack.size();
    borrowed.sp = stack.data() + stack.size();
    return borrowed;
  }
  void deallocate(boost::context::stack_context&) const {}

  std::span<std::byte> stack;
};

}  // namespace

class Fiber::State : public detail::Pooled {
 public:
  State(std::span<std::byte> stack, detail::Callback body) : stack_(stack), body_(body) {}

  bool finished() const { return finished_; }

  void prefetch() const {
    // The frames of a rank that waits in a call.
    constexpr std::size_t frames_size = 2560;
    for (std::size_t depth = 64; depth <= frames_size; depth += 64)
      __builtin_prefetch(stack_.data() + stack_.size() - depth);
  }

  [[gnu::always_inline]] void resume() {
    RANKSIM_ASSERT(!finished_);
    thread_state_.swap_with_thread();
    void* host_fake_stack = nullptr;
    sanitizers::begin_stack_switch(&host_fake_stack, {stack_.data(), stack_.size()});
    if (!own_) launch();
    own_ = std::move(own_).resume();
    sanitizers::end_stack_switch(host_fake_stack);
    thread_state_.swap_with_thread();
    if (finished_) unpoison_used_stack();
  }

  [[gnu::always_inline]] void suspend() {
    RANKSIM_ASSERT(!finished_ && host_);
    suspended_frame_ = static_cast<std::byte*>(__builtin_frame_address(0));
    sanitizers::begin_stack_switch(&fake_stack_, host_stack_);
    host_ = std::move(host_).resume();
    host_stack_ = sanitizers::end_stack_switch(fake_stack_);
    // NOLINTNEXTLINE(cert-err52-cpp): skipping destructors is the point
    if (abandoned_) std::longjmp(*entry_, 1);
  }

  void abandon() {
    if (!own_) return;
    const std::span<std::byte> used = used_stack();
    sanitizers::forgive_leaks_from(used.data(), used.size(), fake_stack_);
    abandoned_ = true;
    resume();
  }

 private:
  [[gnu::noinline]] void launch() {
    own_ = boost::context::fiber(std::allocator_arg, BorrowedStack{stack_},
                                 [this](boost::context::fiber&& host) {
                                   host_ = std::move(host);
                                   run();
                                   return std::move(host_);
                                 });
  }

  void run() {
    host_stack_ = sanitizers::end_stack_switch(nullptr);

    std::jmp_buf entry;
    entry_ = &entry;
    if (setjmp(entry) == 0) {  // NOLINT(cert-err52-cpp)
      body_();
    } else {
      end_all_catches();
    }
    entry_ = nullptr;
    finished_ = true;
    sanitizers::begin_stack_switch(nullptr, host_stack_);
  }

  /// From the registers that the last switch saved, up to the top.
  std::span<std::byte> used_stack() const {
    constexpr std::ptrdiff_t switch_frames_size = 4096;
    // A signal handler suspends it from a stack of its own.
    if (std::less()(suspended_frame_, stack_.data()) ||
        std::less()(stack_.data() + stack_.size(), suspended_frame_))
      return stack_;
    const std::ptrdiff_t unused = suspended_frame_ - stack_.data() - switch_frames_size;
    return stack_.subspan(static_cast<std::size_t>(std::max<std::ptrdiff_t>(unused, 0)));
  }

  /// The frames at the fiber's base never return, so their red zones would outlive the mapping.
  void unpoison_used_stack() const {
    constexpr std::size_t base_frames_size = std::size_t{16} << 10U;
    const std::span<std::byte> used = abandoned_ ? used_stack() : stack_.last(base_frames_size);
    sanitizers::unpoison(used.data(), used.size());
  }

  std::span<std::byte> stack_;
  detail::Callback body_;
  /// Each is where that side goes on, and is empty while it runs.
  boost::context::fiber own_;
  boost::context::fiber host_;
  ThreadState thread_state_;
  std::jmp_buf* entry_ = nullptr;
  bool finished_ = false;
  bool abandoned_ = false;

  sanitizers::StackBounds host_stack_;
  void* fake_stack_ = nullptr;
  std::byte* suspended_frame_ = nullptr;
};

Fiber::Fiber(std::span<std::byte> stack, detail::Callback body)
    : state_(std::make_unique<State>(stack, body)) {}

Fiber::~Fiber() { state_->abandon(); }

void Fiber::resume() { state_->resume(); }
void Fiber::suspend() { state_->suspend(); }
void Fiber::prefetch() const { state_->prefetch(); }

bool Fiber::finished() const { return state_->finished(); }

}  // namespace ranksim::emulator
