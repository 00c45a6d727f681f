#include "harness/search/status_line.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <ranksim/environment.hpp>

namespace ranksim::harness {
namespace {

constexpr std::string_view wipe = "\r\x1b[K";

}  // namespace

StatusLine::StatusLine() : is_shown_(isatty(STDERR_FILENO) == 1 && env_string("TERM") != "dumb") {}

StatusLine::~StatusLine() {
  if (has_written_) std::fputs(wipe.data(), stderr);
}

bool StatusLine::is_due() const { return is_shown_ && std::chrono::steady_clock::now() >= next_; }

void StatusLine::show(std::string line) {
  // A line that wraps could not be written over.
  winsize window{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 &&
      line.size() >= window.ws_col)
    line.resize(window.ws_col - 1U);
  fmt::print(stderr, "{}{}", wipe, line);
  has_written_ = true;
  next_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
}

std::string StatusLine::bar(std::uint64_t done, std::uint64_t total) {
  constexpr int width = 30;
  const auto filled =
      static_cast<std::size_t>(width * (static_cast<double>(done) / static_cast<double>(total)));
  return fmt::format("[{:<{}}]", std::string(filled, '#'), width);
}

}  // namespace ranksim::harness
