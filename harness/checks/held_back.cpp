#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/support/text.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// Finds nothing itself. It adds to an error what the schedule had done before it, since that is
/// most likely how a race was lost.
class HeldBackCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<HeldBack>(); }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    const auto* held = event.as<HeldBack>();
    if (held == nullptr) return;
    Lag& lag = lags_.try_emplace({event.rank, held->packets_to}, Lag{event.time - held->duration})
                   .first->second;
    lag.total += held->duration;
  }

  void conclude(const JobState&, std::vector<Verdict>&) override {}

  void add_evidence(Verdict& error) const override {
    constexpr std::size_t shown_max = 2;
    if (lags_.empty() || !error.finding.faults.empty()) return;
    std::vector<std::pair<Runner, Lag>> longest(lags_.begin(), lags_.end());
    std::ranges::stable_sort(longest, std::greater{},
                             [](const auto& each) { return each.second.total; });
    std::string& message = error.finding.message;
    message += "\nthis seed's schedule held back ";
    for (std::size_t index = 0; index < std::min(longest.size(), shown_max); ++index) {
      const auto& [runner, lag] = longest[index];
      message +=
          fmt::format("{}{} for {} in all from {} on", index == 0 ? "" : ", and ", name_of(runner),
                      format_duration(lag.total), format_duration(lag.since));
    }
    if (longest.size() > shown_max)
      message += fmt::format(", and {} more", longest.size() - shown_max);
  }

 private:
  /// A rank, or its packets to a peer.
  using Runner = std::pair<int, std::optional<int>>;

  struct Lag {
    Duration since;
    Duration total{};
  };

  static std::string name_of(const Runner& runner) {
    const auto name = [](int rank) {
      return rank == no_rank ? "the launcher" : fmt::format("rank {}", rank);
    };
    if (!runner.second) return name(runner.first);
    return fmt::format("packets from {} to {}", name(runner.first), name(*runner.second));
  }

  std::map<Runner, Lag> lags_;
};

}  // namespace

std::unique_ptr<Check> make_held_back_check(const Options&) {
  return std::make_unique<HeldBackCheck>();
}

}  // namespace ranksim::harness
