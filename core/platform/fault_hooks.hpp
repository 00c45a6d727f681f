#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/model/event.hpp"

namespace ranksim::detail {

/// A transfer that a rank is about to write. Ranks are world ranks.
struct Outgoing {
  /// Whether it holds elements of a tensor, and not a token, a group's plan or a meta size.
  bool has_tensor_data;
  int from;
  int to;
  GroupId group;
  const Call* call;
  std::size_t bytes;
};

/// What faults do to one transfer.
struct Tampering {
  /// After this many of its bytes, the sender calls `FaultHooks::in_call`.
  std::optional<std::size_t> interruption{};
  std::optional<std::uint64_t> flipped_bit{};
};

/// Where a backend's faults meet a rank's program. Any of these may stop the rank's process, which
/// from then on neither sends nor receives, and is not resumed once it blocks.
class FaultHooks {
 public:
  virtual ~FaultHooks() = default;

  /// True if the program must block before it goes on.
  virtual bool before_call(int rank, CallOrdinal ordinal) = 0;
  /// The call is about to read its inputs, which may be changed.
  virtual void before_data(int rank, const Call& call) = 0;
  /// Whether `before_data` may do anything, as things stand.
  virtual bool may_change_inputs() const { return true; }
  virtual Tampering on_send(const Outgoing& transfer) = 0;
  /// The call has reached its interruption, or its end. It may be said twice.
  virtual void in_call(int rank, CallOrdinal ordinal) = 0;
  /// Whether a fault may strike while some rank's call with that number has bytes to send.
  virtual bool awaits_call(CallOrdinal) const { return true; }

  /// The time for which a fault on the rank's process is set, or else `never`.
  virtual Duration next_strike(int /*rank*/) const { return Duration::zero(); }

  /// How many times longer `compute` takes now. The rank is woken when that changes.
  virtual double slowdown(int rank) const = 0;
};

}  // namespace ranksim::detail
