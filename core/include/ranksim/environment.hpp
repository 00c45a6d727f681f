#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Strict readers of environment variables. An empty value counts as unset, as in PyTorch. A value
// that does not parse, whole, is a UsageError that names the variable.
namespace ranksim {

std::optional<std::string> env_string(const std::string& name);
std::string env_string(const std::string& name, const std::string& fallback);

/// A decimal integer that fits 64 bits.
std::optional<std::int64_t> env_integer(const std::string& name);
std::int64_t env_integer(const std::string& name, std::int64_t fallback);

/// 1, true, t, yes, y or on; 0, false, f, no, n or off; in any letter case.
std::optional<bool> env_flag(const std::string& name);
bool env_flag(const std::string& name, bool fallback);

}  // namespace ranksim
