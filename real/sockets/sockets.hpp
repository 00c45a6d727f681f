#pragma once

#include "real/sockets/event_loop.hpp"

// TCP sockets of the kernel, as a Platform hands them out.
namespace ranksim::real {

/// Tries each of the host's addresses in turn.
std::unique_ptr<detail::RawSocket> dial(EventLoop& loop, const Address& address);

/// Listens on `bound`, or on all interfaces if its host is empty. `name` is the host that others
/// are told.
std::unique_ptr<detail::RawListener> listen_on(EventLoop& loop, const Address& bound,
                                               const std::string& name, int backlog);

}  // namespace ranksim::real
