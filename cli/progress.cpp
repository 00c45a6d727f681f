#include "cli/progress.hpp"

#include <fmt/core.h>

#include "core/support/text.hpp"
#include "harness/ledger/ledger.hpp"

namespace ranksim::cli {

using namespace detail;

void Progress::watch(const Event& event, std::uint64_t number, const harness::Ledger& ledger) {
  constexpr std::uint64_t events_unshown = 1'000'000;
  constexpr std::uint64_t events_per_look = 10'000;
  if (event.as<RankEnded>() != nullptr) ++ranks_ended_;
  if (event.as<JobRestarted>() != nullptr) ranks_ended_ = 0;
  if (event.as<Logged>() != nullptr) wipe();
  if (number < events_unshown || number % events_per_look != 0) return;
  if (!line_) line_.emplace();
  if (!line_->is_due()) return;
  line_->show(fmt::format("{:.1f} million events, {} of virtual time, {} of {} ended",
                          static_cast<double>(number) / 1e6, format_duration(event.time),
                          ranks_ended_, count_of(ledger.size(), "rank")));
}

}  // namespace ranksim::cli
