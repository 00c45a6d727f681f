#pragma once

#include <functional>
#include <optional>

#include "tests/support/command.hpp"

// Jobs on loopback, whose variables are set as a launcher would.
namespace ranksim::tests {

using Words = std::vector<std::string>;

/// Nothing if the host has no such address.
std::optional<std::string> free_port(const std::string& host = "127.0.0.1");

/// Rank 0, which serves the store, starts last, so that the others have to dial again.
std::vector<CommandResult> run_job(
    int size, const Words& command,
    const std::function<Words(const std::string& rank)>& variables_of);

std::vector<CommandResult> run_like_torchrun(int size, const Words& command,
                                             const std::string& host = "127.0.0.1",
                                             const Words& more_variables = {});

}  // namespace ranksim::tests
