#pragma once

#include <chrono>
#include <string>

namespace ranksim::harness {

/// One line on standard error that is written over, and wiped at the end. Only on a terminal.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine();

  /// Whether it is time for another line.
  bool is_due() const;
  void show(std::string line);
  /// "[#####     ]".
  static std::string bar(std::uint64_t done, std::uint64_t total);

 private:
  bool is_shown_;
  bool has_written_ = false;
  std::chrono::steady_clock::time_point next_{};
};

}  // namespace ranksim::harness
