#include "emulator/fibers/crash_reporter.hpp"

#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <string_view>

namespace ranksim::emulator {
namespace {

constexpr std::size_t signal_stack_size = std::size_t{64} << 10U;

thread_local const CrashReporter* active_reporter = nullptr;
struct sigaction earlier_action;

// These run in a signal handler, and so cannot allocate.
void write_piece(std::string_view text) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, text.data(), text.size());
}

void write_piece(std::int64_t number) {
  std::array<char, 24> digits{};
  write_piece({digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr});
}

template <class... Pieces>
void write_error(Pieces... pieces) {
  (write_piece(pieces), ...);
}

void on_segmentation_fault(int signal, siginfo_t* info, void* context) {
  const bool is_fatal =
      earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN;
  if (active_reporter != nullptr) active_reporter->report(info->si_addr, is_fatal);
  if (is_fatal) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  } else if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(signal, info, context);
  } else {
    earlier_action.sa_handler(signal);
  }
}

/// Once and for good, because runs on other threads may be using it at any time.
void install_handler() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action{};
    action.sa_sigaction = on_segmentation_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &earlier_action);
  });
}

}  // namespace

CrashReporter::CrashReporter(const StackSlab& stacks) : stacks_(&stacks) {
  install_handler();
  stack_t current{};
  sigaltstack(nullptr, &current);
  if ((current.ss_flags & SS_DISABLE) != 0) {
    signal_stack_.reset(new std::byte[signal_stack_size]);
    const stack_t own{.ss_sp = signal_stack_.get(), .ss_flags = 0, .ss_size = signal_stack_size};
    sigaltstack(&own, nullptr);
  }
  active_reporter = this;
}

CrashReporter::~CrashReporter() {
  active_reporter = nullptr;
  if (signal_stack_) {
    const stack_t disabled{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    sigaltstack(&disabled, nullptr);
  }
}

void CrashReporter::leave() {
  if (stacks_->canary_died(running_rank_)) {
    report_overflow();
    std::abort();
  }
  running_rank_ = none;
}

void CrashReporter::report(const void* fault_address, bool is_fatal) const {
  const int rank = running_rank_;
  if (rank == none) return;
  if (stacks_->is_overflow(rank, fault_address)) {
    report_overflow();
  } else if (is_fatal) {
    write_error("ranksim: segmentation fault in rank ", rank, "\n");
  }
}

void CrashReporter::report_overflow() const {
  const int rank = running_rank_;
  write_error("ranksim: stack overflow in rank ", rank, ", which has ",
              std::ssize(stacks_->stack(rank)) / 1024,
              " KiB; look for an endless recursion or a large local array, or raise the option "
              "stack_size\n");
}

}  // namespace ranksim::emulator
