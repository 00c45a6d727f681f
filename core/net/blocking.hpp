#pragma once

#include <memory>

#include "core/context/rank_context.hpp"

// Blocking calls, made of a platform's non-blocking ones. The caller reports the wait.
namespace ranksim::detail {

inline constexpr int port_max = 65535;

/// Repeats a read or write until it would not block, or the deadline.
template <class Attempt>
IoResult retry_until(RankContext& context, Duration deadline, Attempt attempt) {
  IoResult result;
  context.park_until(deadline, [&] {
    result = attempt();
    return result.status != IoStatus::would_block;
  });
  return result;
}

/// Connects `socket`, which the caller keeps in a Resource in case the rank is stopped meanwhile.
/// The result is `connecting` if the deadline came first.
ConnectState connect_until(RankContext& context, std::unique_ptr<RawSocket>& socket,
                           const Address& address, Duration deadline, Site site);

/// "refused", "timed out".
std::string_view describe_failed(ConnectState state);

/// `Platform::listen`, with checked arguments and errors that point to the user's line.
std::unique_ptr<RawListener> open_listener(RankContext& context, int port, int backlog, Site site);

inline constexpr std::string_view reading_from = "reading from";
inline constexpr std::string_view writing_to = "writing to";

/// Throws the TimeoutError or NetworkError that a failed read or write stands for.
[[noreturn]] void throw_io_error(IoStatus status, std::string_view verb, std::string_view peer,
                                 std::string_view progress, Site site);

}  // namespace ranksim::detail
