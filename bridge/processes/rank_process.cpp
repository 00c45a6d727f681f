#include "bridge/processes/rank_process.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <sstream>
#include <thread>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "posix/processor.hpp"

namespace ranksim::bridge {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto watch_interval = 100ms;

}  // namespace

void RankProcess::take_messages() {
  while (state_ == State::running) {
    std::optional<Message> message = connection_.take();
    if (!message) return;
    const Json& fields = message->fields;
    const Json& op = fields.at("op");
    if (op == "hello") {
      greet(fields);
    } else if (op == "initialised") {
      has_initialised_ = true;
    } else if (op == "memory") {
      memory_.add_segment(connection_.take_descriptor());
    } else if (op == "world") {
      worlds_.push_back(fields);
    } else if (op == "print") {
      print(fields.at("stream") == 1 ? STDOUT_FILENO : STDERR_FILENO,
            std::move(message->blobs.at(0)));
    } else if (op == "turn") {
      // Nobody listens to a process before its turn.
      release_output();
      connection_.post({});
    } else {
      request_ = *std::move(message);
      state_ = State::asking;
    }
  }
}

void RankProcess::print(int stream, std::string text) {
  constexpr std::size_t held_bytes_max = std::size_t{1} << 20U;
  held_bytes_ += text.size();
  held_output_.emplace_back(stream, std::move(text));
  if (!holds_output_ || held_bytes_ > held_bytes_max) release_output();
}

void RankProcess::release_output() {
  holds_output_ = false;
  for (const auto& [stream, text] : held_output_) posix::write_all(stream, text);
  held_output_.clear();
}

void RankProcess::greet(const Json& hello) {
  if (hello.at("protocol") != protocol_version) {
    detail::reject(
        {},
        "the package ranksim in the process speaks protocol {}, and this command {}; install "
        "both from one release",
        hello.at("protocol").get<int>(), protocol_version);
  }
  client_id_ = hello.at("pid");
  memory_ = {};
  folders_ = {hello.at("hidden"), hello.at("installed"), hello.at("base")};
  if (const Json& claim = hello.at("claim"); !claim.is_null())
    claim_ = Claim{claim.at("rank"), claim.at("size"), claim.at("after")};
}

Duration RankProcess::listen(Duration longest) {
  Duration taken{};
  while (state_ == State::running) {
    const auto events = static_cast<short>(connection_.has_unsent() ? POLLIN | POLLOUT : POLLIN);
    std::array<pollfd, 2> watched{
        {{connection_.descriptor(), events, 0}, {lifeline_.descriptor(), POLLIN, 0}}};
    const auto slice = std::chrono::ceil<std::chrono::milliseconds>(
        std::clamp<Duration>(longest - taken, {}, watch_interval));
    const Clock::time_point before = Clock::now();
    poll(watched.data(), watched.size(), static_cast<int>(slice.count()));
    // Time for which ranksim itself was suspended does not count.
    taken += std::min<Duration>(Clock::now() - before, 2 * watch_interval);

    connection_.pump();
    take_messages();
    if (state_ != State::running || watched[0].revents != 0) continue;
    // A worker that was gone before it could be watched has no lifeline.
    if (watched[1].revents != 0 || (watched[0].fd < 0 && watched[1].fd < 0)) {
      state_ = State::ended;
      ending_ = lifeline_.cut();
    } else if (taken >= longest) {
      break;
    }
  }
  return taken;
}

Duration RankProcess::own_part_of(Duration wait) {
  if (state_ != State::running || client_id_ == 0) return wait;
  const Duration total = posix::processor_time_of(client_id_);
  const Duration used = total - std::exchange(processor_time_, total);
  return posix::status_of(client_id_).starts_with('R') ? std::clamp<Duration>(used, {}, wait)
                                                       : wait;
}

void RankProcess::give_up() {
  if (state_ != State::running) return;
  state_ = State::stuck;
  release_output();
  ask_for_stack();
  lifeline_.cut();
}

void RankProcess::freeze() const {
  if (client_id_ != 0 && (state_ == State::running || state_ == State::asking))
    kill(client_id_, SIGSTOP);
}

void RankProcess::answer(const Message& reply) {
  connection_.post(reply);
  request_ = {};
  state_ = State::running;
}

void RankProcess::ask_for_stack() const {
  if (client_id_ == 0 || kill(client_id_, SIGURG) != 0) return;
  // It comes line by line, and nothing marks its end.
  std::size_t size = 0;
  for (int look = 0; look < 100; ++look) {
    std::this_thread::sleep_for(20ms);
    if (std::exchange(size, read_dumps().size()) == size && size > 0) return;
  }
}

std::string RankProcess::read_dumps() const {
  std::string text(std::size_t{1} << 16U, '\0');
  const ssize_t count = pread(dumps_.get(), text.data(), text.size(), 0);
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  return text;
}

Site RankProcess::show_last_stack(int rank) const {
  const std::string text = read_dumps();
  const Stack stack = client_->read_stack(text);
  std::istringstream lines{std::string(stack.text)};
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty()) fmt::print(stderr, "[rank{}]: {}\n", rank, detail::printable(line));
  }
  return users_site(stack, folders_);
}

}  // namespace ranksim::bridge
