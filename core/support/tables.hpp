#pragma once

#include <array>
#include <initializer_list>
#include <string_view>

// For the tables that declare calls, faults and findings.
namespace ranksim::detail {

template <class Row, std::size_t Size>
constexpr std::array<std::string_view, Size> names_in(const std::array<Row, Size>& table) {
  std::array<std::string_view, Size> names;
  for (std::size_t index = 0; index < Size; ++index) names[index] = table[index].name;
  return names;
}

/// For an enum of up to 32 values.
template <class Enum>
class EnumSet {
 public:
  constexpr EnumSet(std::initializer_list<Enum> values) {
    for (const Enum value : values) bits_ |= bit_of(value);
  }
  constexpr bool has(Enum value) const { return (bits_ & bit_of(value)) != 0; }

 private:
  static constexpr unsigned bit_of(Enum value) { return 1U << static_cast<unsigned>(value); }

  unsigned bits_ = 0;
};

}  // namespace ranksim::detail
