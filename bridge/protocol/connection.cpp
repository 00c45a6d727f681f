#include "bridge/protocol/connection.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "core/store/protocol.hpp"
#include "core/support/reject.hpp"

namespace ranksim::bridge {
namespace {

namespace store = detail::store;
using Word = std::uint64_t;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void Connection::post(const Message& message) {
  const std::string fields = dump(message.fields);
  store::put<Word>(outgoing_, 1 + message.blobs.size());
  store::put<Word>(outgoing_, fields.size());
  for (const std::string& blob : message.blobs) store::put<Word>(outgoing_, blob.size());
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
  std::string_view sizes = incoming_;
  const std::optional<Word> count = store::take<Word>(sizes);
  if (!count) return std::nullopt;
  if (*count == 0 || *count > parts_max)
    detail::reject({}, "something other than ranksim has written to this rank's socket");
  if (sizes.size() < *count * sizeof(Word)) return std::nullopt;

  std::string_view rest = sizes.substr(*count * sizeof(Word));
  std::vector<std::string_view> parts;
  while (parts.size() < *count) {
    const Word size = *store::take<Word>(sizes);
    if (rest.size() < size) return std::nullopt;
    parts.push_back(rest.substr(0, size));
    rest.remove_prefix(size);
  }
  Message message{Json::parse(parts.front()),
                  std::vector<std::string>(parts.begin() + 1, parts.end())};
  incoming_.erase(0, incoming_.size() - rest.size());
  // Or else each rank would keep room for its longest message.
  if (incoming_.empty()) incoming_.shrink_to_fit();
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
