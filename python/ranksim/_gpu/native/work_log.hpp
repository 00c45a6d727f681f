#pragma once

#include <c10/core/Stream.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <span>
#include <string_view>

// What the process has given its GPUs, for the emulator's streams. bridge/protocol/work_log.hpp
// has the format, and the twins of these enums.
namespace ranksim::gpu {

enum class LogEntry : std::int64_t {
  text,
  stream,
  allocate,
  undefined,
  record_stream,
  free,
  kernel,
  host_use,
  record,
  wait,
  drop_event,
  block,
  called,
  made_up,
};

enum class HostWait : std::int64_t { stream, event, device, values, free };

using Words = c10::SmallVector<std::int64_t, 64>;

inline std::int64_t word_for(c10::Stream stream) {
  return (stream.id() * 256) + stream.device_index();
}

/// A file's text and a line.
struct Site {
  std::int64_t file;
  std::int64_t line;
};

/// The number by which the log knows the text.
std::int64_t number_of_text(std::string_view text);
/// The user's innermost line and its callers, as `_sites.py` picks it. It takes Python's lock.
Site current_site(bool takes_a_librarys = false);

/// Kinds of Python's code that are not the user's, as `_work_log.py` numbers them.
enum class Code : std::int64_t {
  /// PyTorch's, which moves a model as it is, written or not.
  moves_parameters = -2,
  forks_ranks = -3,
  object_collective = -4,
  prints_a_tensor = -5,
};

/// Whether Python's innermost frame is of that kind.
bool is_running(Code kind);
/// Whether any is.
bool is_within(Code kind);
/// After C++ has caught an exception that may have come from Python.
void forget_pythons_error();

void log(LogEntry entry, std::span<const std::int64_t> words);
inline void log(LogEntry entry, std::initializer_list<std::int64_t> words) {
  log(entry, std::span(words.begin(), words.size()));
}
/// Hands the log over if it has grown long.
void flush_long_log();
/// Makes it count as long.
void hasten_log();

/// Sends the log, and then asks the emulator. It is -1 in a process that is no rank.
std::int64_t ask(const char* question, std::int64_t target = 0);
/// Blocks the host. It costs no request unless a call is in flight.
void block_host(HostWait kind, std::int64_t target);

void install_work_log();

}  // namespace ranksim::gpu
