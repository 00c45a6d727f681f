#pragma once

#include <cstddef>
#include <cstdint>
#include <ranksim/dtype.hpp>
#include <ranksim/duration.hpp>
#include <ranksim/site.hpp>
#include <span>
#include <string_view>
#include <variant>

#include "core/tensor/buffer.hpp"

// All that the harness learns of a run. Views and pointers are valid only while the event is being
// observed. Ranks are world ranks, except inside a Call or a GroupLayout.
namespace ranksim::detail {

struct Call;
struct Failure;
struct GroupLayout;

/// Stands for the launcher's process, and for the run as a whole.
inline constexpr int no_rank = -1;

using GroupId = std::uint64_t;
/// Counts a rank's communication calls from 1. A batch has one number for each group it uses.
using CallNumber = std::int64_t;

struct RankStarted {};

/// An exception has left the program. The rank may still clean up, and block in doing so.
struct ProgramThrew {
  const Failure* failure;
};

struct RankEnded {};

/// A UsageError is about to be thrown.
struct UsageRejected {
  std::string_view message;
  Site site;
};

/// The program blocks. Waits do not nest.
struct WaitBegan {
  enum class Reason { compute, call, poll, store, socket };

  Reason reason;
  Site site;
  Duration deadline = no_timeout;
  CallNumber call = 0;      ///< For `call` and `poll`.
  std::string_view what{};  ///< For `store` and `socket`: "for the key 'x'".
  bool unwinding = false;   ///< It is in a destructor that an exception is running.
};

struct WaitEnded {
  bool failed;
};

struct GroupJoined {
  const GroupLayout* layout;
};

struct GroupLabelled {
  GroupId group;
  std::string_view label;
};

/// One for each call of a batch, all with one number.
struct CallIssued {
  GroupId group;
  CallNumber number;
  const Call* call;
};

/// The calls ahead of it on its group have finished, and it begins to use its buffers.
struct CallStarted {
  GroupId group;
  CallNumber number;
};

struct CallFinished {
  GroupId group;
  CallNumber number;
  const Failure* failure;  ///< Null if it succeeded.
};

/// The program has seen the call finish, and owns its tensors again.
struct CallAwaited {
  CallNumber number;
};

/// The program used a tensor through one of its methods.
struct TensorAccessed {
  enum class Mode { read, write };

  Mode mode;
  Extent extent;
  Site site;
};

struct TensorValues {
  DType dtype;
  std::span<const std::int64_t> shape;
  std::span<const std::byte> bytes;
};

struct OutputMade {
  std::string_view name;
  TensorValues values;
};

struct ReplicaOffered {
  GroupId group;
  std::string_view label;
  TensorValues values;
  Site site;
};

struct CheckFailed {
  std::string_view message;
  Site site;
};

struct Logged {
  std::string_view text;
};

struct ScopeEntered {
  std::string_view name;
};

struct ScopeLeft {};

/// A store client sends a query: one event for each key in it.
struct StoreQueried {
  std::uint8_t query;
  std::string_view key;  ///< With its prefixes.
  Site site;
};

/// Something happened at a port of the emulated network. The event's rank listens or connects.
struct PortUsed {
  enum class What { listening, in_use, closed, connected, refused, overflowed };

  What what;
  int host;
  int port;
  int owner;  ///< The rank that listens on the port, or `no_rank`.
};

/// A packet of the emulated network reached the event's rank.
struct PacketArrived {
  int from;
  std::int64_t bytes;
};

/// The run ends with ranks unfinished.
struct RunStopped {
  enum class Reason { nothing_can_move, time_limit, event_limit };

  Reason reason;
};

struct Event {
  using Detail =
      std::variant<RankStarted, ProgramThrew, RankEnded, UsageRejected, WaitBegan, WaitEnded,
                   GroupJoined, GroupLabelled, CallIssued, CallStarted, CallFinished, CallAwaited,
                   TensorAccessed, OutputMade, ReplicaOffered, CheckFailed, Logged, ScopeEntered,
                   ScopeLeft, StoreQueried, PortUsed, PacketArrived, RunStopped>;

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&detail);
  }

  int rank;
  Duration time;
  Detail detail;
};

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void observe(const Event& event) = 0;
};

}  // namespace ranksim::detail
