#include "tests/gpu/double/wire.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "core/store/protocol.hpp"
#include "tests/gpu/double/machine.hpp"

namespace gpu_double {
namespace {

namespace bytes = ranksim::detail::store;

int open_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0); }

template <class Call>
int at_name_of(const std::string& name, int rank, int socket, Call call) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  (name + "-" + std::to_string(rank)).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), socklen_t{sizeof address});
}

}  // namespace

Wire::Wire(std::string name, int rank, int size)
    : name_(std::move(name)),
      rank_(rank),
      listener_(open_socket()),
      outgoing_(index(size)),
      is_lost_(index(size)) {
  require(at_name_of(name_, rank, listener_, bind) == 0, "one rank twice for one unique id");
  listen(listener_, size);
}

Wire::~Wire() {
  close(listener_);
  for (const auto* ends : {&outgoing_, &incoming_}) {
    for (const End& end : *ends) {
      if (end.socket >= 0) close(end.socket);
    }
  }
}

void Wire::send(int peer, Lane lane, const std::string& message) {
  if (peer == rank_) {
    inbox_[{peer, lane}].push_back(message);
    return;
  }
  std::string& out = outgoing_[index(peer)].bytes;
  bytes::put(out, rank_);
  bytes::put(out, lane);
  bytes::put_string(out, message);
}

void Wire::write(int peer) {
  End& end = outgoing_[index(peer)];
  if (end.bytes.empty()) return;
  if (end.socket < 0) {
    end.socket = open_socket();
    if (at_name_of(name_, peer, end.socket, connect) != 0) {
      close(std::exchange(end.socket, -1));
      return;
    }
  }
  const ssize_t count =
      ::send(end.socket, end.bytes.data() + end.sent, end.bytes.size() - end.sent, MSG_NOSIGNAL);
  if (count > 0) end.sent += static_cast<std::size_t>(count);
  if (end.sent < end.bytes.size()) return;
  end.bytes.clear();
  end.sent = 0;
}

void Wire::read(End& end) {
  std::array<char, 65536> block;
  ssize_t count = 0;
  while ((count = recv(end.socket, block.data(), block.size(), 0)) > 0)
    end.bytes.append(block.data(), static_cast<std::size_t>(count));
  const bool is_over = count == 0 || errno == ECONNRESET;

  while (true) {
    std::string_view rest = end.bytes;
    const auto peer = bytes::take<int>(rest);
    const auto lane = bytes::take<Lane>(rest);
    const auto message = peer && lane ? bytes::take_string(rest) : std::nullopt;
    if (!message) break;
    end.peer = *peer;
    inbox_[{*peer, *lane}].emplace_back(*message);
    end.bytes.erase(0, end.bytes.size() - rest.size());
  }
  if (is_over && end.peer >= 0) is_lost_[index(end.peer)] = true;
}

void Wire::pump() {
  for (int socket = 0; (socket = accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;)
    incoming_.emplace_back().socket = socket;
  for (int peer = 0; peer < std::ssize(outgoing_); ++peer) write(peer);
  for (End& end : incoming_) read(end);
}

bool Wire::has(int peer, Lane lane) const {
  const auto messages = inbox_.find({peer, lane});
  return messages != inbox_.end() && !messages->second.empty();
}

std::string Wire::take(int peer, Lane lane) {
  std::deque<std::string>& messages = inbox_.at({peer, lane});
  std::string first = std::move(messages.front());
  messages.pop_front();
  return first;
}

}  // namespace gpu_double
