#pragma once

#include <string_view>
#include <variant>

#include "real/gpu/tasks/strip_task.hpp"

namespace ranksim::real {

template <class... Formulas>
std::variant<CastTask, FillTask, ApplyTask, RescaleTask, RowsTask, StripTask<Formulas, false>...,
             StripTask<Formulas, true>...>
    tasks_of(std::variant<Formulas...>);

/// Each has a kernel, whose name ends in its index here, and whose one parameter it is.
using Task = decltype(tasks_of(detail::formula::Any{}));

inline constexpr unsigned block_threads = 256;
inline constexpr std::string_view kernel_prefix = "ranksim_task_";

}  // namespace ranksim::real
