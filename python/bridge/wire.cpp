#include "python/bridge/wire.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "core/rank/reject.hpp"

namespace ranksim::python {
namespace {

using Word = std::uint64_t;

constexpr Word parts_max = Word{1} << 24U;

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

void Wire::post(const Message& message) {
  const std::string fields = dump(message.fields);
  append_word(outgoing_, 1 + message.blobs.size());
  append_word(outgoing_, fields.size());
  for (const std::string& blob : message.blobs) append_word(outgoing_, blob.size());
  outgoing_ += fields;
  for (const std::string& blob : message.blobs) outgoing_ += blob;
  flush();
}

void Wire::flush() {
  while (has_unsent()) {
    const ssize_t count = send(socket_.get(), &outgoing_[sent_], outgoing_.size() - sent_,
                               MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && would_block()) return;
    if (count < 0) break;
    sent_ += static_cast<std::size_t>(count);
  }
  std::string().swap(outgoing_);
  sent_ = 0;
}

void Wire::pump() {
  flush();
  // On the heap, since a fiber's stack may be small.
  static thread_local std::string block(std::size_t{1} << 18U, '\0');
  while (socket_) {
    const ssize_t count = recv(socket_.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (count < 0 && would_block()) return;
    if (count <= 0) socket_ = {};
    if (count > 0) incoming_.append(block.data(), static_cast<std::size_t>(count));
  }
}

std::optional<Message> Wire::take() {
  if (incoming_.size() < sizeof(Word)) return std::nullopt;
  const Word parts = word_at(incoming_, 0);
  if (parts == 0 || parts > parts_max)
    detail::reject({}, "something other than ranksim has written to this rank's socket");
  const std::size_t begin = (1 + parts) * sizeof(Word);
  if (incoming_.size() < begin) return std::nullopt;
  std::size_t end = begin;
  for (Word part = 1; part <= parts; ++part) {
    if (word_at(incoming_, part) > incoming_.size() - end) return std::nullopt;
    end += word_at(incoming_, part);
  }

  std::size_t place = begin + word_at(incoming_, 1);
  Message message{Json::parse(std::string_view(incoming_).substr(begin, place - begin))};
  for (Word part = 2; part <= parts; ++part) {
    message.blobs.push_back(incoming_.substr(place, word_at(incoming_, part)));
    place += message.blobs.back().size();
  }
  incoming_.substr(end).swap(incoming_);
  return message;
}

}  // namespace ranksim::python
