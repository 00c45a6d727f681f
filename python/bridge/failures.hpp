#pragma once

#include <ranksim/errors.hpp>

#include "core/events/failure.hpp"
#include "python/bridge/wire.hpp"

// An error goes to the process to be raised there, and comes back if nothing catches it.
namespace ranksim::python {

/// For the error that is being handled.
Json describe_error(const Error& error);
detail::Failure failure_from(const Json& description);

}  // namespace ranksim::python
