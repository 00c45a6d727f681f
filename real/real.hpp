#pragma once

#include "core/context/rank_context.hpp"
#include "real/launch/refusals.hpp"

namespace ranksim::real {

/// Throws Unsupported for a fault that the backend cannot inject here, or restarts that it cannot
/// make.
void validate_faults(const Options& options);

/// Runs the program on the `tcp` or `nccl` backend, with a process for each rank: all of them if
/// this process is alone, and its own if a launcher has started it. One process of the job
/// hears the events, and all return what that one then gets from `conclude`.
/// `options` and its faults must be valid.
std::string run(const Options& options, const detail::Program& program, detail::EventSink& events,
                const std::function<std::string()>& conclude);

/// Serves a store until the process is killed.
[[noreturn]] void serve_store(const Address& address,
                              const std::function<void(const Address&)>& on_listening);

}  // namespace ranksim::real
