#include "tests/support/vectors.hpp"

#include <fstream>
#include <map>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {

const nlohmann::json& vectors(const std::string& name) {
  static std::map<std::string, nlohmann::json> loaded;
  if (!loaded.contains(name)) {
    std::ifstream file(data_folder() + "/tests/vectors/" + name + ".json");
    loaded[name] = nlohmann::json::parse(file);
  }
  return loaded.at(name);
}

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (std::size_t index = 0; index < hex.size(); index += 2) {
    bytes += static_cast<char>(std::stoi(std::string(hex.substr(index, 2)), nullptr, 16));
  }
  return bytes;
}

std::string to_hex(std::span<const std::byte> bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string hex;
  for (const std::byte byte : bytes) {
    hex += digits[std::to_integer<std::size_t>(byte) / 16];
    hex += digits[std::to_integer<std::size_t>(byte) % 16];
  }
  return hex;
}

std::vector<double> numbers_in(const nlohmann::json& list) {
  std::vector<double> numbers;
  for (const nlohmann::json& item : list)
    numbers.push_back(item.is_string() ? std::stod(item.get<std::string>()) : item.get<double>());
  return numbers;
}

std::optional<DType> dtype_named(std::string_view name) {
  if (name == "float8_e4m3fn") return DType::float8_e4m3;
  for (const DType dtype : all_dtypes) {
    if (name_of(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace ranksim::tests
