#include <fmt/core.h>

#include <ranksim/errors.hpp>
#include <ranksim/framing.hpp>

#include "core/net/blocking.hpp"
#include "core/support/text.hpp"

namespace ranksim {
namespace detail {
namespace {

template <class Bytes, class Transfer>
void transfer_all(const ByteStream& stream, Bytes bytes, std::size_t offset, std::size_t total,
                  std::string_view verb, Site site, Transfer transfer) {
  std::size_t done = 0;
  while (done < bytes.size()) {
    IoResult result = transfer(bytes.subspan(done));
    if (result.status == IoStatus::interrupted) continue;
    // A stream that passes on recv()'s 0 would otherwise be asked for ever.
    if (result.status == IoStatus::ok && result.bytes == 0) result.status = IoStatus::closed;
    if (result.status != IoStatus::ok) {
      const auto progress = fmt::format(" after {} of {}", offset + done,
                                        count_of(static_cast<std::int64_t>(total), "byte"));
      throw_io_error(result.status, verb, stream.peer_name(), progress, site);
    }
    done += result.bytes;
  }
}

}  // namespace

void throw_io_error(IoStatus status, std::string_view verb, std::string_view peer,
                    std::string_view progress, Site site) {
  if (status == IoStatus::would_block) {
    throw TimeoutError(fmt::format("{} {}: timed out{}", verb, peer, progress), site);
  }
  throw NetworkError(fmt::format("{} {}: the connection was {}{}", verb, peer,
                                 status == IoStatus::reset ? "reset" : "closed", progress),
                     site);
}

void send_sequence(ByteStream& stream, std::uint64_t count, std::span<const std::byte> bytes,
                   bool more, Site site) {
  send_value(stream, count, more || !bytes.empty(), site);
  send_bytes(stream, bytes, more, site);
}

std::size_t recv_count(ByteStream& stream, std::size_t element_bytes, std::uint64_t limit_bytes,
                       Site site) {
  const auto count = recv_value<std::uint64_t>(stream, site);
  if (count > limit_bytes / element_bytes) {
    throw NetworkError(
        fmt::format("reading from {}: a length of {} elements of {} is over the limit of {} bytes",
                    stream.peer_name(), count,
                    count_of(static_cast<std::int64_t>(element_bytes), "byte"), limit_bytes),
        site);
  }
  return count;
}

void recv_piece(ByteStream& stream, std::span<std::byte> piece, std::size_t offset,
                std::size_t total, Site site) {
  transfer_all(stream, piece, offset, total, reading_from, site,
               [&](auto rest) { return stream.read_some(rest, site); });
}

}  // namespace detail

void send_bytes(ByteStream& stream, std::span<const std::byte> bytes, bool more, Site site) {
  detail::transfer_all(stream, bytes, 0, bytes.size(), detail::writing_to, site,
                       [&](auto rest) { return stream.write_some(rest, more, site); });
}

void recv_bytes(ByteStream& stream, std::span<std::byte> bytes, Site site) {
  detail::recv_piece(stream, bytes, 0, bytes.size(), site);
}

void send_string(ByteStream& stream, std::string_view text, bool more, Site site) {
  detail::send_sequence(stream, text.size(), std::as_bytes(std::span(text)), more, site);
}

std::string recv_string(ByteStream& stream, std::uint64_t limit_bytes, Site site) {
  return detail::recv_sequence<std::string>(stream, limit_bytes, site);
}

}  // namespace ranksim
