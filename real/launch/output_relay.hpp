#pragma once

#include <optional>
#include <string>

#include "real/sockets/event_loop.hpp"

namespace ranksim::real {

/// Passes what a child prints on to one of this process's descriptors, in whole, labelled lines.
class OutputRelay {
 public:
  OutputRelay(EventLoop& loop, int target, std::string label);
  OutputRelay(const OutputRelay&) = delete;
  OutputRelay& operator=(const OutputRelay&) = delete;
  /// Passes on what is left. It does not wait for the pipe's end, which a grandchild may hold.
  ~OutputRelay();

  void take_over_in_child();
  void let_go_in_parent() { writing_end_ = {}; }

 private:
  void pass_on();
  void write_line(std::string_view line) const;

  int target_;
  std::string label_;
  std::string unfinished_;
  posix::Descriptor writing_end_;
  std::unique_ptr<detail::Timer> later_;
  EventLoop* loop_;
  std::optional<EventLoop::Watch> reading_end_;
};

}  // namespace ranksim::real
