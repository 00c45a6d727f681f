#pragma once

#include <array>
#include <ranksim/options.hpp>
#include <string_view>

// The words for the options' enums, in each one's order. Scenarios, flags and recordings all use
// them, so a released word never changes.
namespace ranksim::detail {

template <class Enum>
inline constexpr auto names_of_all = std::array<std::string_view, 0>{};

template <>
inline constexpr auto names_of_all<Backend> =
    std::to_array<std::string_view>({"emulator", "tcp", "nccl"});
template <>
inline constexpr auto names_of_all<Algorithm> =
    std::to_array<std::string_view>({"auto", "ring", "tree"});
template <>
inline constexpr auto names_of_all<Numerics> = std::to_array<std::string_view>({"nccl", "hccl"});
template <>
inline constexpr auto names_of_all<StoreHost> =
    std::to_array<std::string_view>({"external", "rank0"});
template <>
inline constexpr auto names_of_all<Schedule> =
    std::to_array<std::string_view>({"auto", "uniform", "priority"});
template <>
inline constexpr auto names_of_all<BacklogOverflow> =
    std::to_array<std::string_view>({"drop", "refuse", "reset"});

}  // namespace ranksim::detail
