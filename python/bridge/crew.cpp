#include "python/bridge/crew.hpp"

#include <algorithm>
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

void Crew::await_first_requests() {
  constexpr Duration import_time = 20s;
  constexpr Duration turn = 20ms;
  const auto cores = std::max<std::int64_t>(std::thread::hardware_concurrency(), 1);
  std::vector<RankProcess*> running;
  running.reserve(processes_.size());
  for (const auto& process : processes_) running.push_back(process.get());
  // Counted from when the last of the others was heard from.
  Duration silence{};
  std::int64_t importing = std::ssize(running);
  while (!running.empty()) {
    for (RankProcess* const process : running)
      silence += process->listen(process == running.front() ? turn : Duration{});
    const auto has_stopped = [](auto* each) {
      return each->state() != RankProcess::State::running;
    };
    const bool have_any_stopped = std::erase_if(running, has_stopped) > 0;
    const std::int64_t were_importing =
        std::exchange(importing, std::ranges::count(running, false, &RankProcess::has_initialised));
    if (have_any_stopped || importing != were_importing) silence = {};

    const std::int64_t rounds = (std::ssize(running) + cores - 1) / cores;
    patience_at_start_ = detail::after(launcher_->patience(), importing > 0 ? import_time : 0s);
    if (rounds > 0 && silence / rounds >= patience_at_start_) break;
  }
  for (RankProcess* const process : running) process->give_up();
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
  await_first_requests();
}

std::unique_ptr<RankProcess> Crew::take(const detail::RankContext& context) {
  if (attempt_ != context.job().attempt) begin_attempt(context);
  return std::move(processes_.at(static_cast<std::size_t>(context.rank())));
}

void Crew::give_back(int rank, std::unique_ptr<RankProcess> process) {
  processes_.at(static_cast<std::size_t>(rank)) = std::move(process);
}

}  // namespace ranksim::python
