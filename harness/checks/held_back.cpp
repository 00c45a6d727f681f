#include <fmt/core.h>

#include <map>

#include "core/support/text.hpp"
#include "harness/checks/table.hpp"
#include "harness/state/event_text.hpp"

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
    Lag& lag = lags_.try_emplace({event.rank, held->packets_to}, Lag{event.time - held->duration})
                   .first->second;
    lag.total += held->duration;
  }

  void add_evidence(Verdict& error) const override {
    if (lags_.empty() || !error.finding.faults.empty()) return;
    std::multimap<Duration, std::string, std::greater<>> longest;
    for (const auto& [runner, lag] : lags_) {
      longest.emplace(lag.total,
                      fmt::format("{} for {} in all from {} on", name_of(runner),
                                  format_duration(lag.total), format_duration(lag.since)));
    }
    std::string& message = error.finding.message;
    message += "\nthis seed's schedule held back " + longest.begin()->second;
    if (longest.size() > 1) message += ", and " + std::next(longest.begin())->second;
    if (longest.size() > 2) message += fmt::format(", and {} more", longest.size() - 2);
  }

 private:
  /// A rank, or its packets to a peer.
  using Runner = std::pair<int, std::optional<int>>;

  struct Lag {
    Duration since;
    Duration total{};
  };

  static std::string name_of(const Runner& runner) {
    if (!runner.second) return process_name(runner.first);
    return fmt::format("packets from {} to {}", process_name(runner.first),
                       process_name(*runner.second));
  }

  std::map<Runner, Lag> lags_;
};

}  // namespace

std::unique_ptr<Check> make_held_back_check(const Options&) {
  return std::make_unique<HeldBackCheck>();
}

}  // namespace ranksim::harness
