#pragma once

#include <array>
#include <ranksim/fault.hpp>
#include <variant>

// Faults in the words of scenario files, which reports use too, so that one can be pasted back.
namespace ranksim::detail {

inline constexpr std::array<std::string_view, 11> fault_names{
    "crash", "hang",    "host_down", "slow",       "partition", "reset",
    "link",  "corrupt", "nan",       "store_down", "random"};
inline constexpr std::array<std::string_view, 4> fault_start_names{"at", "before_call",
                                                                   "during_call", "at_event"};

struct FaultArgument {
  std::string_view key;
  std::variant<bool, std::int64_t, double, std::string, std::vector<int>,
               std::vector<std::string_view>>
      value;
};

std::vector<FaultArgument> arguments_of(const Fault& fault);

}  // namespace ranksim::detail
