#pragma once

#include <deque>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "posix/descriptor.hpp"

namespace ranksim::python {

using Json = nlohmann::json;

/// Raised with every change to what the two halves say to each other. `_link.py` has its twin.
inline constexpr int protocol_version = 2;

/// On the wire: the number of parts and the size of each, in 64 bits, then the JSON and the blobs.
struct Message {
  Json fields = Json::object();
  std::vector<std::string> blobs{};
};

/// The emulator's end of a rank's socket. It never blocks, so no process can hold it up.
class Wire {
 public:
  explicit Wire(posix::Descriptor socket) : socket_(std::move(socket)) {}

  /// -1 once the other end has closed.
  int descriptor() const { return socket_.get(); }
  bool has_unsent() const { return !outgoing_.empty(); }

  void post(Message message);
  /// Sends and receives as much as the socket allows.
  void pump();
  std::optional<Message> take();

 private:
  void flush();
  void digest(std::string_view bytes);
  /// The size of the piece that is coming in, or nothing once the message is whole.
  std::optional<std::size_t> expected_size() const;

  posix::Descriptor socket_;
  /// The number of parts, their sizes, and then each of them: apart, so no tensor is copied again.
  std::vector<std::string> pieces_{1};
  std::deque<Message> incoming_;
  std::deque<std::string> outgoing_;
  std::size_t sent_ = 0;
};

/// A path or a message may hold any bytes.
std::string dump(const Json& json);

}  // namespace ranksim::python
