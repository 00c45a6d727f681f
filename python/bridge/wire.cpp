#include "python/bridge/wire.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "core/support/reject.hpp"

namespace ranksim::python {
namespace {

using Word = std::uint64_t;

constexpr Word parts_max = Word{1} << 24U;
constexpr std::size_t block_size = std::size_t{1} << 18U;

void append_word(std::string& bytes, Word word) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

Word word_at(const std::string& bytes, std::size_t index) {
  Word word = 0;
  std::memcpy(&word, &bytes[index * sizeof word], sizeof word);
  return word;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void Wire::post(Message message) {
  const std::string fields = dump(message.fields);
  std::string& head = outgoing_.emplace_back();
  append_word(head, 1 + message.blobs.size());
  append_word(head, fields.size());
  for (const std::string& blob : message.blobs) append_word(head, blob.size());
  head += fields;
  for (std::string& blob : message.blobs) {
    if (outgoing_.back().size() + blob.size() <= block_size) {
      outgoing_.back() += blob;
    } else {
      outgoing_.push_back(std::move(blob));
    }
  }
  flush();
}

void Wire::flush() {
  while (has_unsent()) {
    const std::string_view rest = std::string_view(outgoing_.front()).substr(sent_);
    const ssize_t count =
        send(socket_.get(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && would_block()) return;
    // What a process that has gone cannot take is dropped.
    sent_ += count < 0 ? rest.size() : static_cast<std::size_t>(count);
    if (sent_ < outgoing_.front().size()) continue;
    outgoing_.pop_front();
    sent_ = 0;
  }
}

void Wire::pump() {
  flush();
  // On the heap, since a fiber's stack may be small.
  static thread_local std::string block(block_size, '\0');
  while (socket_) {
    const ssize_t count = recv(socket_.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (count < 0 && would_block()) return;
    if (count <= 0) socket_ = {};
    if (count > 0) digest({block.data(), static_cast<std::size_t>(count)});
  }
}

std::optional<std::size_t> Wire::expected_size() const {
  if (pieces_.size() == 1) return sizeof(Word);
  const Word parts = word_at(pieces_[0], 0);
  if (parts == 0 || parts > parts_max)
    detail::reject({}, "something other than ranksim has written to this rank's socket");
  if (pieces_.size() == 2) return parts * sizeof(Word);
  const std::size_t part = pieces_.size() - 3;
  return part < parts ? std::optional(word_at(pieces_[1], part)) : std::nullopt;
}

void Wire::digest(std::string_view bytes) {
  while (true) {
    const std::optional<std::size_t> size = expected_size();
    if (!size) {
      incoming_.push_back(
          {Json::parse(pieces_[2]),
           {std::move_iterator(pieces_.begin() + 3), std::move_iterator(pieces_.end() - 1)}});
      pieces_.assign(1, {});
      continue;
    }
    std::string& piece = pieces_.back();
    piece.reserve(*size);
    const std::string_view taken = bytes.substr(0, *size - piece.size());
    piece += taken;
    bytes.remove_prefix(taken.size());
    if (piece.size() < *size) return;
    pieces_.emplace_back();
  }
}

std::optional<Message> Wire::take() {
  if (incoming_.empty()) return std::nullopt;
  Message message = std::move(incoming_.front());
  incoming_.pop_front();
  return message;
}

}  // namespace ranksim::python
