#pragma once

#include <array>
#include <compare>
#include <memory>
#include <string>
#include <vector>

#include "core/model/event.hpp"
#include "harness/state/pairings.hpp"

namespace ranksim::harness {

/// The words of a span, safe to print. Spans that are alike share them.
struct Caption {
  friend auto operator<=>(const Caption&, const Caption&) = default;

  std::string name{};
  std::string lane{};
  std::string note{};
  std::string file{};
  int line = 0;
};

/// An attempt, and the calls in it that answer each other.
using Meeting = std::pair<int, CallKey>;

/// What a rank, or the job as `no_rank`, did for some time. From `fault` on, kinds are instants.
struct Span {
  enum class Kind : std::uint8_t {
    scope,
    compute,
    collective,
    transfer,
    queued,  ///< A call that never reached the front of its group's queue.
    wait,    ///< For an async call. A blocking call has none.
    store,
    socket,
    held,
    lost,
    in_force,  ///< A fault, until it heals.
    fault,
    error,
    restart,
    log,
  };
  enum class Ending : std::uint8_t { finished, failed, unfinished };

  bool is_instant() const { return kind >= Kind::fault; }

  Kind kind = Kind::scope;
  Ending ending = Ending::finished;
  int rank = detail::no_rank;
  Duration begin{};
  Duration end{};
  Duration queued{};  ///< How long before `begin` a call was issued.
  std::uint64_t first_event = 0;
  std::uint64_t last_event = 0;  ///< 0 for an instant, or where no event of its own ended it.
  std::shared_ptr<const Caption> caption{};
  std::vector<Meeting> meetings{};
};

inline constexpr std::array<std::string_view, 15> span_kind_names{
    "scope", "compute", "collective", "transfer", "queued", "wait",    "store", "socket",
    "held",  "lost",    "in_force",   "fault",    "error",  "restart", "log"};
inline constexpr std::array<std::string_view, 3> span_ending_names{"finished", "failed",
                                                                   "never finished"};

}  // namespace ranksim::harness
