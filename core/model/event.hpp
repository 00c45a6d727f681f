#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranksim/dtype.hpp>
#include <ranksim/duration.hpp>
#include <ranksim/range.hpp>
#include <ranksim/site.hpp>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/numerics/buffer.hpp"

// All that the harness learns of a run. Views and pointers are valid only while the event is being
// observed. Ranks are world ranks, except inside a Call or a GroupLayout.
namespace ranksim {
class Fault;
class Tensor;
}  // namespace ranksim

namespace ranksim::detail {

struct Call;
struct SamplePartition;
struct Failure;
struct GroupLayout;
struct Remark;

/// Stands for the launcher's process, and for the run as a whole.
inline constexpr int no_rank = -1;

using GroupId = std::uint64_t;
/// Tells a rank's calls apart. A batch has one number for each group it uses.
using CallNumber = std::int64_t;
/// Counts a process's calls as faults do: from 1, and a batch as one. It is 0 for those that
/// ranksim makes on the program's behalf.
using CallOrdinal = std::int64_t;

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
  int peer = no_rank;       ///< For `store` and `socket`: the rank at the other end, if known.
  bool unwinding = false;   ///< It is in a destructor that an exception is running.
};

struct WaitEnded {
  bool failed;
};

struct GroupJoined {
  const GroupLayout* layout;
};

/// The rank has let go of its last handle to the group.
struct GroupLeft {
  GroupId group;
};

struct GroupAborted {
  GroupId group;
  Site site;
};

/// The group is the rank's world from now on.
struct Regrouped {
  GroupId group;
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
  Duration timeout;
};

/// The program is about to issue a call because of an exception of its own.
struct CleaningUp {
  const Failure* handled;  ///< Null in a destructor, where the exception is out of reach.
};

/// The calls ahead of it on its group have finished, and it begins to use its buffers.
struct CallStarted {
  GroupId group;
  CallNumber number;
};

/// A call with real tensors is about to read them. In a batch, those ahead of it have delivered.
struct DataTaken {
  GroupId group;
  const Call* call;
};

/// That call has filled in its results on this rank.
struct DataDelivered {
  GroupId group;
  const Call* call;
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

/// A wait is about to throw the failure of a call on this group. The error has the call's line.
struct FailureRaised {
  GroupId group;
  Site site;
};

/// A call that was never waited for has finished, lost its last Work, and let go of its tensors.
struct CallDropped {
  CallNumber number;
};

/// The program has waited for all of its calls at once.
struct Synchronized {};

/// The program used a tensor through one of its methods.
struct TensorAccessed {
  enum class Mode { read, write };

  Mode mode;
  Extent extent;
  Site site;
  /// The serials of the calls that a batch has collected by now, and has yet to issue.
  Range collected{};
};

/// The program has taken the first raw pointer to some memory.
struct MemoryExposed {
  Extent extent;
};

/// The program has found the tensor's values bad, and will not use them.
struct TensorDiscarded {
  const Tensor* tensor;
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
  /// Unless 0, only so many of the members offer it, and `values` are a hash of its own.
  int holders = 0;
};

struct CheckFailed {
  std::string_view message;
  Site site;
  /// It is the test framework's, which has yet to hear of it.
  bool is_assertion = false;
};

/// The test framework was told to skip the test.
struct TestSkipped {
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

/// A store's server has carried out a query of the event's rank, on one key of the program's.
struct StoreServed {
  enum class Use { read, set, add, barrier, remove };
  Use use;
  std::uint64_t server;
  std::string_view key;
  const std::string* value;  ///< Afterwards. Null if there is none.
  std::int64_t number;       ///< The amount added, or the barrier's size.
};

/// A server of the program's has gone, with its keys.
struct StoreClosed {
  std::uint64_t server;
};

/// Something happened at a port of the emulated network. The event's rank listens or connects.
struct PortUsed {
  enum class What { listening, in_use, closed, connected, refused, overflowed };

  What what;
  int host;
  int port;
  int owner;  ///< The rank that listens on the port, or `no_rank`.
  int backlog = 0;
};

/// A packet of the emulated network reached the event's rank.
struct PacketArrived {
  int from;
  std::int64_t bytes;
};

/// A fault has taken effect. Later events name it by the number of those that did before it.
struct FaultFired {
  const Fault* fault;
  /// Its place in `Options::faults`, or that of the random fault that it was picked for.
  std::size_t origin;
  Duration end;  ///< When it will heal.
  /// For a real process that died unasked, as a crash with no origin: "was killed by SIGSEGV".
  std::string_view accident{};
};

/// A fault has stopped the event's rank.
struct RankLost {
  std::size_t fault;
};

struct RankResumed {};

/// A fault has changed tensor data that the event's rank is sending.
struct BitFlipped {
  std::size_t fault;
  int to;
  GroupId group;
  const Call* call;
  std::uint64_t bit;  ///< Within the transfer.
};

/// A fault has changed an input of the call that the event's rank is about to begin.
struct InputPoisoned {
  std::size_t fault;
};

/// The ranks that were left have been killed, and all start again.
struct JobRestarted {
  /// Nothing failed: all ranks had ended, and the script that started them has started others.
  bool is_next_round = false;
};

/// The run ends with ranks unfinished.
struct RunStopped {
  enum class Reason { nothing_can_move, time_limit, event_limit, interrupted, spinning };

  Reason reason;
  int spinner = no_rank;
};

/// A sampler has handed its indices to the program.
struct SamplesServed {
  const SamplePartition* partition;
  int share;
  std::int64_t sampler;  ///< Tells a rank's samplers apart.
  Site made_at;
  Site site;
};

/// The program has asked a sampler what evening out the shares costs, and so allows for it.
struct RemainderAsked {
  enum class Kind { padding, dropped };

  Kind kind;
  std::int64_t size;
  std::int64_t sampler;
  Site made_at;
};

struct SamplerGone {
  std::int64_t sampler;
};

/// The schedule has kept the rank's program waiting until now, or else its packets to a peer.
struct HeldBack {
  Duration duration;
  std::optional<int> packets_to;
};

struct Event {
  using Detail =
      std::variant<RankStarted, ProgramThrew, RankEnded, UsageRejected, WaitBegan, WaitEnded,
                   GroupJoined, GroupLeft, GroupAborted, Regrouped, GroupLabelled, CallIssued,
                   CleaningUp, CallStarted, DataTaken, DataDelivered, CallFinished, CallAwaited,
                   FailureRaised, CallDropped, Synchronized, TensorAccessed, MemoryExposed,
                   TensorDiscarded, OutputMade, ReplicaOffered, CheckFailed, Logged, ScopeEntered,
                   ScopeLeft, StoreQueried, StoreServed, StoreClosed, PortUsed, PacketArrived,
                   FaultFired, RankLost, RankResumed, BitFlipped, InputPoisoned, JobRestarted,
                   RunStopped, SamplesServed, RemainderAsked, SamplerGone, TestSkipped, HeldBack>;

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&detail);
  }

  int rank;
  Duration time;
  Detail detail;
};

/// Its place in Event::Detail, for a switch over `detail.index()`.
template <class Kind>
inline constexpr std::size_t index_of = Event::Detail(std::in_place_type<Kind>).index();

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void observe(const Event& event) = 0;
  virtual void hear(const Remark&) {}
};

}  // namespace ranksim::detail
