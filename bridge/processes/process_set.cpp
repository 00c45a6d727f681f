#include "bridge/processes/process_set.hpp"

#include <algorithm>

#include "core/model/remark.hpp"
#include "core/support/reject.hpp"

namespace ranksim::bridge {

using namespace std::chrono_literals;

ProcessSet& ProcessSet::of(const detail::Job& job, const Launcher& launcher) {
  if (!job.program_state) job.program_state = std::make_shared<ProcessSet>(launcher);
  return *static_cast<ProcessSet*>(job.program_state.get());
}

ProcessSet::ProcessSet(const Launcher& launcher)
    : launcher_(&launcher),
      folder_(launcher.workspace().make_folder()),
      turns_(launcher.at_once()) {}

ProcessSet::~ProcessSet() {
  roster_.reset();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Duration ProcessSet::patience() const {
  const Duration whole = launcher_->patience();
  if (!attempt_.has_had_one_stuck) return whole;
  return std::min<Duration>(whole, std::max<Duration>(whole / 10, 1s));
}

bool ProcessSet::note_failure() {
  roster_->freeze_starter();
  return !std::exchange(attempt_.has_failed, true);
}

void ProcessSet::begin_attempt(const detail::RankContext& context) {
  const bool is_next_round = attempt_.leads_to_next_round;
  attempt_ = {.number = context.job().attempt};
  if (!is_next_round) {
    roster_.reset();
    roster_.emplace(
        *launcher_, context,
        Posting{.restarts = starts_++, .now = context.platform().now(), .run_folder = folder_});
  }
  roster_->await_first_requests();
  attempt_.workers = roster_->workers();
}

std::unique_ptr<RankProcess> ProcessSet::take(const detail::RankContext& context) {
  if (attempt_.number != context.job().attempt) begin_attempt(context);
  if (!roster_) detail::reject({}, "cannot start the ranks' processes");
  return roster_->take(context.rank());
}

void ProcessSet::note_end(const detail::RankContext& context) {
  if (++attempt_.ranks_ended < context.options().ranks) return;
  attempt_.leads_to_next_round = roster_->await_next_round();
  if (attempt_.leads_to_next_round) context.job().ask_for_next_round();
  if (const std::optional<detail::Failure> failure = roster_->take_failure())
    context.job().events->hear({detail::no_rank, detail::StarterFailed{&*failure}});
}

}  // namespace ranksim::bridge
