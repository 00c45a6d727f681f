#pragma once

#include <atomic>
#include <vector>

namespace ranksim::posix {

/// Puts off the first SIGINT or SIGTERM for as long as it lives, so that what has been learnt can
/// be reported. The process then dies of that signal, or at once of a second. A signal that the
/// program handles or ignores is left alone.
class Interruption {
 public:
  /// `on_first`, if not null, is called in the handler.
  explicit Interruption(void (*on_first)() = nullptr);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  static bool is_pending() { return signal() != 0; }
  static const std::atomic<int>& signal();

 private:
  std::vector<int> signals_taken_;
};

}  // namespace ranksim::posix
