#pragma once

#include <ranksim/errors.hpp>

#include "bridge/protocol/connection.hpp"
#include "core/model/failure.hpp"

// An error goes to the process to be raised there, and comes back if nothing catches it.
namespace ranksim::bridge {

/// For the error that is being handled.
Json describe_error(const Error& error);
/// For a process that has exited with that status. `last` is the description in its goodbye, or
/// null.
detail::Failure failure_for_status(int status, const Json& last);

}  // namespace ranksim::bridge
