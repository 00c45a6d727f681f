#pragma once

#include <array>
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
class StreamClock;
struct StreamWork;

/// Stands for the launcher's process, and for the run as a whole.
inline constexpr int no_rank = -1;

using GroupId = std::uint64_t;
/// Tells a rank's calls apart. A batch has one number for each group it uses.
using CallNumber = std::int64_t;
/// Counts a process's calls as faults do: from 1, and a batch as one. It is 0 for those that
/// ranksim makes on the program's behalf.
using CallOrdinal = std::int64_t;

/// Each event has one as its `type`. Its `fields` then lists its members: `hashed` ones enter the
/// digest in that order, and `unhashed` ones do not. A `derived` value enters the digest alone.
struct EventType {
  enum Reach {
    everywhere,
    local,  ///< It needs a rank's values, or only the emulator can know of it.
  };

  int tag;                  ///< The digest hashes it, so it never changes.
  std::string_view phrase;  ///< What it says of its rank.
  Reach reach = everywhere;
};

/// Stands for the values that a call reads.
struct InputsOf {
  const Call* call;
};

struct RankStarted {
  static constexpr EventType type{0, "started"};
};

/// An exception has left the program. The rank may still clean up, and block in doing so.
struct ProgramThrew {
  static constexpr EventType type{1, "threw"};
  void fields(auto& f) { f.hashed(failure); }
  const Failure* failure;
};

struct RankEnded {
  static constexpr EventType type{2, "ended"};
};

/// A UsageError is about to be thrown.
struct UsageRejected {
  static constexpr EventType type{3, "was refused a call"};
  void fields(auto& f) { f.unhashed(message, site); }
  std::string_view message;
  Site site;
};

/// The program blocks. Waits do not nest.
struct WaitBegan {
  static constexpr EventType type{4, "began to wait"};
  void fields(auto& f) {
    f.hashed(reason, deadline, call).unhashed(site, what, peer, unwinding, others);
  }
  /// `host` is a wait for another thread or process, as in MPI or on a mutex.
  enum class Reason { compute, call, poll, store, socket, host };

  Reason reason;
  Site site;
  Duration deadline = no_timeout;
  CallNumber call = 0;      ///< For `call` and `poll`.
  std::string_view what{};  ///< "for the key 'x'", or with streams "for the device".
  int peer = no_rank;       ///< For the last three: the rank at the other end, if known.
  bool unwinding = false;   ///< It is in a destructor that an exception is running.
  /// For `call`: the end of any one of these ends the wait as well.
  std::span<const CallNumber> others{};
};

/// How `what` begins for a rank that waits on the store for the other members, in `Rank::join`.
inline constexpr std::string_view join_wait_prefix = "to join ";

struct WaitEnded {
  static constexpr EventType type{5, "ended a wait"};
  void fields(auto& f) { f.hashed(failed); }
  bool failed;
};

struct GroupJoined {
  static constexpr EventType type{6, "joined a group"};
  void fields(auto& f) { f.hashed(layout); }
  const GroupLayout* layout;
};

/// The rank has let go of its last handle to the group.
struct GroupLeft {
  static constexpr EventType type{7, "left a group"};
  void fields(auto& f) { f.hashed(group); }
  GroupId group;
};

struct GroupAborted {
  static constexpr EventType type{8, "aborted a group"};
  void fields(auto& f) { f.hashed(group).unhashed(site); }
  GroupId group;
  Site site;
};

/// The group is the rank's world from now on.
struct Regrouped {
  static constexpr EventType type{9, "regrouped"};
  void fields(auto& f) { f.hashed(group); }
  GroupId group;
};

struct GroupLabelled {
  static constexpr EventType type{10, "labelled a group"};
  void fields(auto& f) { f.hashed(group).unhashed(label); }
  GroupId group;
  std::string_view label;
};

/// One for each call of a batch, all with one number.
struct CallIssued {
  static constexpr EventType type{11, "issued a call"};
  void fields(auto& f) { f.hashed(group, call).unhashed(number, timeout); }
  GroupId group;
  CallNumber number;
  const Call* call;
  Duration timeout;
};

/// The program is about to issue a call because of an exception of its own.
struct CleaningUp {
  static constexpr EventType type{12, "was cleaning up"};
  void fields(auto& f) { f.unhashed(handled); }
  const Failure* handled;  ///< Null in a destructor, where the exception is out of reach.
};

/// The calls ahead of it on its group have finished, and it begins to use its buffers.
struct CallStarted {
  static constexpr EventType type{13, "began a call"};
  void fields(auto& f) { f.hashed(number).unhashed(group); }
  GroupId group;
  CallNumber number;
};

/// A call with real tensors is about to read them. In a batch, those ahead of it have delivered.
struct DataTaken {
  static constexpr EventType type{14, "gave a call its data"};
  // What a call delivers follows from what all have brought, and from the faults.
  void fields(auto& f) { f.derived(InputsOf{call}).unhashed(group, call); }
  GroupId group;
  const Call* call;
};

/// That call has filled in its results on this rank.
struct DataDelivered {
  static constexpr EventType type{15, "got a call's results"};
  void fields(auto& f) { f.unhashed(group, call); }
  GroupId group;
  const Call* call;
};

struct CallFinished {
  static constexpr EventType type{16, "finished a call"};
  void fields(auto& f) { f.hashed(number, failure).unhashed(group); }
  GroupId group;
  CallNumber number;
  const Failure* failure;  ///< Null if it succeeded.
};

/// The program has seen the call finish, and owns its tensors again.
struct CallAwaited {
  static constexpr EventType type{17, "saw a call finish"};
  void fields(auto& f) { f.hashed(number); }
  CallNumber number;
};

/// A wait is about to throw the failure of a call on this group. The error has the call's line.
struct FailureRaised {
  static constexpr EventType type{18, "got a call's error"};
  void fields(auto& f) { f.hashed(group).unhashed(site); }
  GroupId group;
  Site site;
};

/// A call that was never waited for has finished, lost its last Work, and let go of its tensors.
struct CallDropped {
  static constexpr EventType type{19, "dropped a call"};
  void fields(auto& f) { f.hashed(number); }
  CallNumber number;
};

/// The program has waited for all of its calls at once.
struct Synchronized {
  static constexpr EventType type{20, "synchronized"};
};

/// The program used a tensor through one of its methods.
struct TensorAccessed {
  static constexpr EventType type{21, "used a tensor"};
  void fields(auto& f) { f.hashed(mode, extent).unhashed(site, collected); }
  enum class Mode { read, write };

  Mode mode;
  Extent extent;
  Site site;
  /// The serials of the calls that a batch has collected by now, and has yet to issue.
  Range collected{};
};

/// The program has taken the first raw pointer to some memory.
struct MemoryExposed {
  static constexpr EventType type{22, "took a raw pointer"};
  void fields(auto& f) { f.unhashed(extent); }
  Extent extent;
};

/// The program has found the tensor's values bad, and will not use them.
struct TensorDiscarded {
  static constexpr EventType type{23, "discarded a tensor", EventType::local};
  void fields(auto& f) { f.unhashed(tensor); }
  const Tensor* tensor;
};

struct TensorValues {
  DType dtype;
  std::span<const std::int64_t> shape;
  std::span<const std::byte> bytes;
};

struct OutputMade {
  static constexpr EventType type{24, "made an output"};
  void fields(auto& f) { f.hashed(name, values); }
  std::string_view name;
  TensorValues values;
};

struct ReplicaOffered {
  static constexpr EventType type{25, "offered a replica"};
  void fields(auto& f) { f.hashed(group, values).unhashed(label, site, holders); }
  GroupId group;
  std::string_view label;
  TensorValues values;
  Site site;
  /// Unless 0, only so many of the members offer it, and `values` are a hash of its own.
  int holders = 0;
};

struct CheckFailed {
  static constexpr EventType type{26, "failed a check"};
  void fields(auto& f) { f.unhashed(message, site, is_assertion, gist); }
  std::string_view message;
  Site site;
  /// It is the test framework's, which has yet to hear of it.
  bool is_assertion = false;
  /// The message without what changes as a case shrinks, if it has such a part.
  std::string_view gist{};
};

/// The test framework was told to skip the test.
struct TestSkipped {
  static constexpr EventType type{45, "skipped the test"};
  void fields(auto& f) { f.unhashed(message, site); }
  std::string_view message;
  Site site;
};

struct Logged {
  static constexpr EventType type{27, "logged a line", EventType::local};
  void fields(auto& f) { f.unhashed(text); }
  std::string_view text;
};

struct ScopeEntered {
  static constexpr EventType type{28, "entered a scope"};
  void fields(auto& f) { f.unhashed(name); }
  std::string_view name;
};

struct ScopeLeft {
  static constexpr EventType type{29, "left a scope"};
};

/// A store client sends a query: one event for each key in it.
struct StoreQueried {
  static constexpr EventType type{30, "queried the store"};
  void fields(auto& f) { f.hashed(query, key).unhashed(site); }
  std::uint8_t query;
  std::string_view key;  ///< With its prefixes.
  Site site;
};

/// A store's server has carried out a query of the event's rank, on one key of the program's.
struct StoreServed {
  static constexpr EventType type{31, "was served by the store", EventType::local};
  void fields(auto& f) { f.hashed(use, number, key, value).unhashed(server); }
  enum class Use { read, set, add, barrier, remove };
  Use use;
  std::uint64_t server;
  std::string_view key;
  const std::string* value;  ///< Afterwards. Null if there is none.
  std::int64_t number;       ///< The amount added, or the barrier's size.
};

/// A server of the program's has gone, with its keys.
struct StoreClosed {
  static constexpr EventType type{32, "closed a store", EventType::local};
  void fields(auto& f) { f.hashed(server); }
  std::uint64_t server;
};

/// Something happened at a port of the emulated network. The event's rank listens or connects.
struct PortUsed {
  static constexpr EventType type{33, "used a port", EventType::local};
  void fields(auto& f) { f.hashed(what, host, port, owner).unhashed(backlog); }
  enum class What { listening, in_use, closed, connected, refused, overflowed };

  What what;
  int host;
  int port;
  int owner;  ///< The rank that listens on the port, or `no_rank`.
  int backlog = 0;
};

/// A packet of the emulated network reached the event's rank.
struct PacketArrived {
  static constexpr EventType type{34, "received a packet", EventType::local};
  void fields(auto& f) { f.hashed(from, bytes); }
  int from;
  std::int64_t bytes;
};

/// A fault has taken effect. Later events name it by the number of those that did before it.
struct FaultFired {
  static constexpr EventType type{35, "had a fault"};
  void fields(auto& f) { f.hashed(fault, end).unhashed(origin, accident); }
  const Fault* fault;
  /// Its place in `Options::faults`, or that of the random fault that it was picked for.
  std::size_t origin;
  Duration end;  ///< When it will heal.
  /// For a real process that died unasked, as a crash with no origin: "was killed by SIGSEGV".
  std::string_view accident{};
};

/// A fault has stopped the event's rank.
struct RankLost {
  static constexpr EventType type{36, "was lost"};
  void fields(auto& f) { f.hashed(fault); }
  std::size_t fault;
};

struct RankResumed {
  static constexpr EventType type{37, "resumed"};
};

/// A fault has changed tensor data that the event's rank is sending.
struct BitFlipped {
  static constexpr EventType type{38, "sent a flipped bit", EventType::local};
  void fields(auto& f) { f.hashed(to, bit).unhashed(fault, group, call); }
  std::size_t fault;
  int to;
  GroupId group;
  const Call* call;
  std::uint64_t bit;  ///< Within the transfer.
};

/// A fault has changed an input of the call that the event's rank is about to begin.
struct InputPoisoned {
  static constexpr EventType type{39, "had an input poisoned", EventType::local};
  void fields(auto& f) { f.hashed(fault); }
  std::size_t fault;
};

/// The ranks that were left have been killed, and all start again.
struct JobRestarted {
  static constexpr EventType type{40, "restarted"};
  void fields(auto& f) { f.unhashed(is_next_round); }
  /// Nothing failed: all ranks had ended, and the script that started them has started others.
  bool is_next_round = false;
};

/// The run ends with ranks unfinished.
struct RunStopped {
  static constexpr EventType type{41, "stopped"};
  // An interrupted run is replayed up to a limit, and must keep its digest.
  void fields(auto& f) { f.derived(reason != Reason::nothing_can_move).unhashed(reason, spinner); }
  enum class Reason { nothing_can_move, time_limit, event_limit, interrupted, spinning };

  Reason reason;
  int spinner = no_rank;
};

/// A sampler has handed its indices to the program.
struct SamplesServed {
  static constexpr EventType type{42, "took its samples"};
  void fields(auto& f) { f.hashed(partition, share).unhashed(sampler, made_at, site); }
  const SamplePartition* partition;
  int share;
  std::int64_t sampler;  ///< Tells a rank's samplers apart.
  Site made_at;
  Site site;
};

/// The program has asked a sampler what evening out the shares costs, and so allows for it.
struct RemainderAsked {
  static constexpr EventType type{43, "asked for a sampler's remainder"};
  void fields(auto& f) { f.hashed(kind, size).unhashed(sampler, made_at); }
  enum class Kind { padding, dropped };

  Kind kind;
  std::int64_t size;
  std::int64_t sampler;
  Site made_at;
};

struct SamplerGone {
  static constexpr EventType type{44, "let go of a sampler"};
  void fields(auto& f) { f.hashed(sampler); }
  std::int64_t sampler;
};

/// The schedule has kept the rank's program waiting until now, or else its packets to a peer.
struct HeldBack {
  static constexpr EventType type{46, "had been held back", EventType::local};
  void fields(auto& f) { f.hashed(duration).unhashed(packets_to); }
  Duration duration;
  std::optional<int> packets_to;
};

/// The rank has called `Rank::join` with an id that was not used up, whether or not its size and
/// rank fit those of the others.
struct JoinAsked {
  static constexpr EventType type{53, "asked to join a group"};
  void fields(auto& f) { f.hashed(maker, serial, size, group_rank).unhashed(site); }
  // The id is the maker's with that number.
  int maker;
  int serial;
  int size;
  int group_rank;
  Site site;
};

/// A stream may get the number of an earlier one, whose work the host has seen finish.
struct StreamMade {
  static constexpr EventType type{47, "made a stream"};
  void fields(auto& f) { f.hashed(stream).unhashed(name, group, site); }
  int stream;
  std::string_view name;  ///< "the default stream". Empty for a group's own.
  GroupId group;
  Site site;
};

/// For a call, it follows the call's CallIssued.
struct StreamWorkIssued {
  static constexpr EventType type{48, "gave a stream work"};
  void fields(auto& f) { f.hashed(work).unhashed(site); }
  const StreamWork* work;
  Site site;
};

struct KernelFinished {
  static constexpr EventType type{49, "finished a kernel"};
  void fields(auto& f) { f.hashed(work).unhashed(began, site); }
  const StreamWork* work;
  Duration began;
  Site site;
};

/// A call that has just been issued must wait for other work on its rank's streams.
struct CallHeld {
  static constexpr EventType type{50, "queued a call on a stream"};
  void fields(auto& f) { f.hashed(number).unhashed(stream, behind); }
  CallNumber number;
  int stream;
  /// The last unfinished call of each other group that it comes after.
  std::span<const CallNumber> behind;
};

/// The program knows from now on that this much of its streams' work has finished.
struct HostCaughtUp {
  static constexpr EventType type{51, "synchronized with a stream"};
  void fields(auto& f) { f.unhashed(clock); }
  const StreamClock* clock;
};

/// A process has used memory that its streams use too, such as a pinned tensor's.
struct HostUsedMemory {
  static constexpr EventType type{52, "used pinned memory", EventType::local};
  void fields(auto& f) { f.unhashed(work, site); }
  const StreamWork* work;
  Site site;
};

struct Event {
  using Detail = std::variant<
      RankStarted, ProgramThrew, RankEnded, UsageRejected, WaitBegan, WaitEnded, GroupJoined,
      GroupLeft, GroupAborted, Regrouped, GroupLabelled, CallIssued, CleaningUp, CallStarted,
      DataTaken, DataDelivered, CallFinished, CallAwaited, FailureRaised, CallDropped, Synchronized,
      TensorAccessed, MemoryExposed, TensorDiscarded, OutputMade, ReplicaOffered, CheckFailed,
      Logged, ScopeEntered, ScopeLeft, StoreQueried, StoreServed, StoreClosed, PortUsed,
      PacketArrived, FaultFired, RankLost, RankResumed, BitFlipped, InputPoisoned, JobRestarted,
      RunStopped, SamplesServed, RemainderAsked, SamplerGone, TestSkipped, HeldBack, JoinAsked,
      StreamMade, StreamWorkIssued, KernelFinished, CallHeld, HostCaughtUp, HostUsedMemory>;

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

/// By their places in Event::Detail.
inline constexpr auto event_types = []<class... Kinds>(const std::variant<Kinds...>*) {
  return std::array{Kinds::type...};
}(static_cast<const Event::Detail*>(nullptr));

}  // namespace ranksim::detail
