#pragma once

#include <deque>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "posix/descriptor.hpp"

namespace ranksim::bridge {

using Json = nlohmann::json;

/// Raised with every change to what the bridge and its clients say to each other.
inline constexpr int protocol_version = 7;

/// On the socket: the number of parts and the size of each, in 64 bits, then the JSON and the
/// blobs. Blobs are a store's keys and values, outputs, and a work log. The tensors of calls are in
/// shared memory.
struct Message {
  Json fields = Json::object();
  std::vector<std::string> blobs{};
};

/// The emulator's end of a rank's socket. It never blocks, so no process can hold it up.
class Connection {
 public:
  explicit Connection(posix::Descriptor socket) : socket_(std::move(socket)) {}

  /// -1 once the other end has closed.
  int descriptor() const { return socket_.get(); }
  bool has_unsent() const { return !outgoing_.empty(); }

  void post(const Message& message);
  /// Sends and receives as much as the socket allows.
  void pump();
  std::optional<Message> take();
  /// The first of those that have come with the messages.
  posix::Descriptor take_descriptor();

 private:
  void flush();

  posix::Descriptor socket_;
  std::string incoming_;
  std::deque<posix::Descriptor> descriptors_;
  std::string outgoing_;
  std::size_t sent_ = 0;
};

/// A path or a message may hold any bytes.
std::string dump(const Json& json);

}  // namespace ranksim::bridge
