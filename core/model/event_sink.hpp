#pragma once

#include "core/model/call.hpp"
#include "core/model/event.hpp"

namespace ranksim::detail {

/// The eight events of a blocking call that meets no trouble come in three *bursts*, each within
/// one moment. A burst means just what its events mean, and lets a sink share work among them.
struct Burst {
  enum class Phase { begins, finishes, returns };

  /// Calls `visit` with the detail of each event, in order.
  template <Phase Which>
  void for_each(auto visit) const {
    if constexpr (Which == Phase::begins) {
      visit(CallIssued{group, number, call, timeout});
      visit(CallStarted{group, number});
      if (has_data) visit(DataTaken{group, call});
      visit(WaitBegan{.reason = WaitBegan::Reason::call,
                      .site = call->site,
                      .deadline = deadline,
                      .call = number});
    } else if constexpr (Which == Phase::finishes) {
      if (has_data) visit(DataDelivered{group, call});
      visit(CallFinished{group, number, nullptr});
    } else {
      visit(WaitEnded{false});
      visit(CallAwaited{number});
    }
  }

  void for_each(Phase phase, auto visit) const {
    if (phase == Phase::begins) for_each<Phase::begins>(visit);
    if (phase == Phase::finishes) for_each<Phase::finishes>(visit);
    if (phase == Phase::returns) for_each<Phase::returns>(visit);
  }

  int rank;
  bool has_data;
  GroupId group;
  CallNumber number;
  const Call* call;
  Duration timeout;
  Duration deadline;
};

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void observe(const Event& event) = 0;
  virtual void observe_burst(const Burst& burst, Burst::Phase phase, Duration time) {
    burst.for_each(phase, [&](const auto& detail) { observe({burst.rank, time, detail}); });
  }
  virtual void hear(const Remark&) {}
};

}  // namespace ranksim::detail
