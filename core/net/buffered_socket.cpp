#include "core/net/buffered_socket.hpp"

#include <array>

namespace ranksim::detail {

IoStatus BufferedSocket::receive() {
  // Read through the stack, so that thousands of idle connections hold no buffer each.
  std::array<char, 16384> block;
  const IoResult result = raw_->read(reinterpret_cast<std::byte*>(block.data()), block.size());
  input_.erase(0, std::exchange(consumed_, 0));
  input_.append(block.data(), result.bytes);
  return result.status;
}

IoStatus BufferedSocket::flush() {
  while (unsent() > 0) {
    const IoResult result =
        raw_->write(reinterpret_cast<const std::byte*>(output_.data()) + sent_, unsent(), false);
    if (result.status != IoStatus::ok) {
      if (sent_ > unsent()) output_.erase(0, std::exchange(sent_, 0));
      return result.status;
    }
    sent_ += result.bytes;
  }
  output_.clear();
  sent_ = 0;
  return IoStatus::ok;
}

}  // namespace ranksim::detail
