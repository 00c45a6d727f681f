#include "real/launch/output_relay.hpp"

#include <unistd.h>

#include <array>

namespace ranksim::real {

OutputRelay::OutputRelay(EventLoop& loop, int target, std::string label)
    : target_(target),
      label_(std::move(label)),
      later_(loop.make_timer(Callback::to<&OutputRelay::pass_on>(this))),
      loop_(&loop) {
  auto [reading, writing] = posix::make_pipe("making a pipe for a rank's output");
  writing_end_ = std::move(writing);
  reading_end_.emplace(loop, std::move(reading), Callback::to<&OutputRelay::pass_on>(this));
}

OutputRelay::~OutputRelay() {
  pass_on();
  if (!unfinished_.empty()) write_line(unfinished_);
}

void OutputRelay::take_over_in_child() {
  dup2(writing_end_.get(), target_);
  writing_end_ = {};
}

// One pipeful at a time, so that a rank that prints without end does not starve the store.
void OutputRelay::pass_on() {
  constexpr std::size_t pipe_bytes = 65536;
  std::array<char, pipe_bytes> block;
  const ssize_t count = read(reading_end_->descriptor(), block.data(), block.size());
  if (count <= 0) return;
  later_->set(loop_->now());
  unfinished_.append(block.data(), static_cast<std::size_t>(count));

  std::string_view rest = unfinished_;
  for (std::size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
    write_line(rest.substr(0, end));
    rest.remove_prefix(end + 1);
  }
  if (rest.size() > pipe_bytes) write_line(std::exchange(rest, {}));
  unfinished_ = std::string(rest);
}

void OutputRelay::write_line(std::string_view line) const {
  posix::write_all(target_, label_ + std::string(line) + "\n");
}

}  // namespace ranksim::real
