#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "core/support/reject.hpp"

namespace ranksim::bridge {

/// A client does not ask before each kernel. It writes what it has given its GPUs into a *work log*
/// of 64-bit words, which goes with its next request. Each entry begins with one of these.
///
/// A *site* is a text's number and a line. A *range* is an allocation's number, and the first and
/// the end of its bytes. A *use* is a range, whether it is written, the bytes in a row, and a
/// count of strides, each a count and a pitch. A *flow* is its kind, two ranges, and `has_gaps`.
enum class LogEntry : std::int64_t {
  text,           ///< Its length, and its bytes. Texts count from 0.
  stream,         ///< A stream, and the site at which it was made.
  allocate,       ///< An allocation, its stream, and its bytes.
  undefined,      ///< A range that has not been written, and a site.
  record_stream,  ///< An allocation, and a stream that its allocator must wait for.
  free,           ///< An allocation.
  kernel,         ///< A stream, a name, a site, a duration, an action, uses and flows.
  host_use,       ///< A name, a site, and uses.
  record,         ///< An event, a stream, and whether it is timed.
  wait,           ///< A stream, and an event.
  drop_event,     ///< An event.
  block,          ///< A HostWait, what it is for, and a site.
  called,         ///< A file's text, and a site. The next text is that file, as called from there.
  made_up,        ///< A text that says what the host has read that was never computed, and a site.
};

/// All but the last two also order the host after the work.
enum class HostWait : std::int64_t { stream, event, device, values, free };

/// A stream's word is its number times 256, plus its device. Stream 0 is the default stream. From
/// here on, the numbers are those of groups' streams, which replies give.
inline constexpr std::int64_t first_group_stream = std::int64_t{1} << 20U;
/// From here on they are events, whose work a `record` takes over.
inline constexpr std::int64_t first_event_stream = std::int64_t{1} << 24U;

class LogReader {
 public:
  explicit LogReader(std::string_view log) : rest_(log) {}

  bool is_at_end() const { return rest_.empty(); }

  std::int64_t word() {
    std::int64_t value = 0;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }
  std::int64_t word_up_to(std::int64_t most) {
    const std::int64_t value = word();
    if (value < 0 || value > most) fail();
    return value;
  }
  std::string_view text() {
    const auto size = static_cast<std::size_t>(word_up_to(std::ssize(rest_)));
    return bytes((size + 7) / 8 * 8).substr(0, size);
  }

  [[noreturn]] static void fail() { detail::reject({}, "the client's work log is malformed"); }

 private:
  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) fail();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace ranksim::bridge
