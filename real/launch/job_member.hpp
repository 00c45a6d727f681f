#pragma once

#include "core/context/rank_context.hpp"
#include "real/launch/job_environment.hpp"

namespace ranksim::real {

/// `run`, for one process of a launcher's job. Every process of the job must make the same runs.
std::string run_as_member(const JobEnvironment& job, const Options& options,
                          const detail::Program& program, detail::EventSink& events,
                          const std::function<std::string()>& conclude);

}  // namespace ranksim::real
