#include "python/bridge/crew.hpp"

#include <ranksim/errors.hpp>
#include <thread>

#include "core/rank/reject.hpp"
#include "python/bridge/workspace.hpp"

namespace ranksim::python {

using namespace std::chrono_literals;

Crew& Crew::of(const detail::Job& job, const Launcher& launcher) {
  if (!job.program_state) job.program_state = std::make_shared<Crew>(launcher);
  return *static_cast<Crew*>(job.program_state.get());
}

Crew::Crew(const Launcher& launcher)
    : launcher_(&launcher), folder_(launcher.workspace().make_folder()) {}

Crew::~Crew() {
  processes_.clear();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Duration Crew::startup_patience() const {
  constexpr Duration import_time = 20s;
  const auto cores = std::max<std::size_t>(std::thread::hardware_concurrency(), 1);
  const auto turns = static_cast<std::int64_t>((processes_.size() + cores - 1) / cores);
  return detail::after(launcher_->patience(), turns * import_time);
}

Duration Crew::patience() const {
  const Duration whole = launcher_->patience();
  return has_had_one_stuck_ ? std::min<Duration>(whole, std::max<Duration>(whole / 10, 1s)) : whole;
}

void Crew::begin_attempt(const detail::RankContext& context) {
  const detail::Job& job = context.job();
  attempt_ = job.attempt;
  has_had_one_stuck_ = has_failed_ = false;
  exceptions_.clear();
  processes_.clear();
  processes_.resize(static_cast<std::size_t>(job.options->ranks));
  int rank = 0;
  try {
    for (auto& process : processes_)
      process = launcher_->start(job, rank++, context.platform().now(), folder_);
  } catch (const BackendError& error) {
    for (auto& process : processes_) process.reset();
    detail::reject({}, "cannot start rank {}: {}", rank - 1, error.what());
  }
  Duration left = startup_patience();
  for (const auto& process : processes_) left -= process->listen(std::max(left, Duration{}));
}

std::unique_ptr<RankProcess> Crew::take(const detail::RankContext& context) {
  if (attempt_ != context.job().attempt) begin_attempt(context);
  return std::move(processes_.at(static_cast<std::size_t>(context.rank())));
}

void Crew::give_back(int rank, std::unique_ptr<RankProcess> process) {
  processes_.at(static_cast<std::size_t>(rank)) = std::move(process);
}

}  // namespace ranksim::python
