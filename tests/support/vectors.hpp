#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranksim/dtype.hpp>
#include <span>
#include <string>
#include <vector>

namespace ranksim::tests {

/// tests/vectors/<name>.json. Its `about` field gives its layout.
const nlohmann::json& vectors(const std::string& name);

std::string from_hex(std::string_view hex);
std::string to_hex(std::span<const std::byte> bytes);
inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

/// A list of numbers, among which "nan", "inf" and "-inf" may stand.
std::vector<double> numbers_in(const nlohmann::json& list);

/// Nothing if ranksim lacks that PyTorch dtype.
std::optional<DType> dtype_named(std::string_view name);

}  // namespace ranksim::tests
