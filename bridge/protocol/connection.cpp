#include "bridge/protocol/connection.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "core/support/reject.hpp"

namespace ranksim::bridge {
namespace {

using Word = std::uint64_t;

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

void Connection::post(const Message& message) {
  const std::string fields = dump(message.fields);
  append_word(outgoing_, 1 + message.blobs.size());
  append_word(outgoing_, fields.size());
  for (const std::string& blob : message.blobs) append_word(outgoing_, blob.size());
  outgoing_ += fields;
  for (const std::string& blob : message.blobs) outgoing_ += blob;
  flush();
}

void Connection::flush() {
  while (sent_ < outgoing_.size()) {
    const std::string_view rest = std::string_view(outgoing_).substr(sent_);
    const ssize_t count =
        send(socket_.get(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && would_block()) return;
    // What a process that has gone cannot take is dropped.
    sent_ += count < 0 ? rest.size() : static_cast<std::size_t>(count);
  }
  outgoing_.clear();
  sent_ = 0;
}

void Connection::pump() {
  flush();
  // On the heap, since a fiber's stack may be small.
  static thread_local std::string block(std::size_t{1} << 18U, '\0');
  while (socket_) {
    iovec body{block.data(), block.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr packet{};
    packet.msg_iov = &body;
    packet.msg_iovlen = 1;
    packet.msg_control = control.data();
    packet.msg_controllen = control.size();
    const ssize_t count = recvmsg(socket_.get(), &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count < 0 && would_block()) return;
    if (count <= 0) {
      socket_ = {};
      return;
    }
    incoming_.append(block.data(), static_cast<std::size_t>(count));
    if (const cmsghdr* const header = CMSG_FIRSTHDR(&packet)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(header), sizeof number);
      descriptors_.emplace_back(number);
    }
  }
}

std::optional<Message> Connection::take() {
  constexpr Word parts_max = Word{1} << 24U;
  if (incoming_.size() < sizeof(Word)) return std::nullopt;
  const Word parts = word_at(incoming_, 0);
  if (parts == 0 || parts > parts_max)
    detail::reject({}, "something other than ranksim has written to this rank's socket");
  std::size_t place = (1 + parts) * sizeof(Word);
  if (incoming_.size() < place) return std::nullopt;
  std::size_t left = incoming_.size() - place;
  for (Word part = 1; part <= parts; ++part) {
    if (__builtin_sub_overflow(left, word_at(incoming_, part), &left)) return std::nullopt;
  }

  Message message;
  for (Word part = 1; part <= parts; place += word_at(incoming_, part++)) {
    const auto bytes = std::string_view(incoming_).substr(place, word_at(incoming_, part));
    if (part == 1) {
      message.fields = Json::parse(bytes);
    } else {
      message.blobs.emplace_back(bytes);
    }
  }
  incoming_.erase(0, place);
  return message;
}

posix::Descriptor Connection::take_descriptor() {
  if (descriptors_.empty())
    detail::reject({}, "cannot take a rank's shared memory; 'ulimit -n' may allow too few files");
  posix::Descriptor first = std::move(descriptors_.front());
  descriptors_.pop_front();
  return first;
}

}  // namespace ranksim::bridge
