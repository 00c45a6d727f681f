#pragma once

#include "core/model/event.hpp"
#include "core/model/memory_use.hpp"

// What the checks are told of a rank's memory, and of the process behind it. A remark takes no part
// in the run: it has no number, and the digest leaves it out. So it may hold what varies between
// two runs of one seed, such as a figure that depends on a garbage collector.
namespace ranksim::detail {

/// `cuda` is a program of its own, which knows only CUDA and NCCL.
enum class Language { cpp, python, cuda };

/// The rank is a process, which has yet to join the others.
struct ProcessStarted {
  /// It is one of the workers that a script has started.
  bool is_worker;
  Language language;
};

/// It has turned out to start workers, and so is no rank.
struct ProcessDismissed {};

/// The process has made a default group of these ranks.
struct WorldFormed {
  std::span<const int> members;
  /// Its backend and where they are to meet, in words that all members must share.
  std::string_view terms;
  Site site;
};

/// The process has made a query of a store.
struct StoreUsed {};

/// The rank has chosen a GPU, or put a tensor on one.
struct GpuUsed {};

/// The rank has given NCCL a CPU tensor, which passes only if the job never uses a GPU.
struct CpuTensorExcused {
  Site site;
};

/// The most that the rank has had allocated on one GPU.
struct GpuMemoryPeaked {
  std::int64_t bytes;
};

/// The program has been given what its GPU never computed, under `shapes_only`.
struct ValueMadeUp {
  /// Completes "the rank ...".
  std::string_view what;
  Site site;
};

/// The rank has brought a tensor to a group from the GPU of another of its members, or would
/// have if its CPU tensors had not been excused.
struct GpuShared {
  GroupId group;
  int gpu;
  Site site;
  int other_rank;
  Site other_site;
};

/// The rank's next call is on a group whose work no GPU's queue holds up, such as Gloo's.
struct HostGroupUsed {
  GroupId group;
};

/// The group's calls stand for what a library does behind the scenes for another group.
struct SetUpGroupMade {
  enum class Purpose { connections, splits };
  GroupId group;
  GroupId parent;
  Purpose purpose;
};

/// The rank's next call makes the group's communicator, for a batch of sends and receives. Unlike a
/// collective, that does not show that it needs every member.
struct GroupMadeForTransfers {
  GroupId group;
};

/// The rank has made its `serial`th group of those that all ranks must list alike.
struct GroupListed {
  GroupId world;
  std::int64_t serial;
  std::span<const int> members;
  Site site;
};

/// One of a caching allocator's pools. It hands a freed block only to its own later allocations.
using MemoryPool = std::int64_t;

struct BlockAllocated {
  std::uintptr_t space;
  MemoryPool pool;
};

/// The allocator may hand it out at once, except that it first waits for the work in `awaited`.
struct BlockFreed {
  std::uintptr_t space;
  MemoryPool pool;
  const StreamClock* awaited;
};

/// Nothing has that memory any more, and its addresses may come to mean other memory.
struct MemoryGone {
  Extent extent;
};

struct MemoryUndefined {
  enum class Cause { never_written, failed_call, rest_of_input };
  Extent extent;
  Cause cause;
  Site site;
  /// The call that has left it so, if any.
  const Call* call = nullptr;
  GroupId group = 0;
};

/// Told only once some rank has had undefined memory. The flows start from the state before the
/// writes, which define whatever no flow makes undefined.
struct DataMoved {
  std::string_view name;
  Site site;
  std::span<const MemoryUse> uses;
  std::span<const DataFlow> flows;
  /// They are those of a StreamWork, which has just finished.
  bool is_of_kernel = false;
};

/// The script that started the workers has failed, though they had not.
struct StarterFailed {
  const Failure* failure;
};

/// The process has ended well, but by os._exit, and with its default group still there.
struct ProcessCutShort {
  Site site;
};

/// For a comparison: the rank's part of a parameter or of its gradient, around an optimizer's step.
struct TensorSampled {
  enum class Role { start, gradient, parameter, output };

  Role role;
  std::string_view name;
  std::int64_t step;
  TensorValues values;
  /// The whole tensor's shape, and where the part begins in it. Empty if the rank cannot tell.
  std::span<const std::int64_t> whole;
  std::span<const std::int64_t> offsets;
  /// Parts in one place are replicas if they have the same `term`. Otherwise each, times its
  /// `weight`, is a term of a sum that the program has yet to make.
  int term;
  double weight;
  /// The steps that a loss scaler has skipped so far.
  int skips;
};

/// The rank has been through all the steps that a comparison wants.
struct SamplingEnded {};

struct Fact;

struct FactTold {
  const Fact* fact;
};

struct Remark {
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&detail);
  }

  int rank;
  std::variant<ProcessStarted, ProcessDismissed, WorldFormed, StoreUsed, GpuUsed, CpuTensorExcused,
               GpuMemoryPeaked, GpuShared, HostGroupUsed, SetUpGroupMade, GroupMadeForTransfers,
               GroupListed, BlockAllocated, BlockFreed, MemoryGone, MemoryUndefined, DataMoved,
               StarterFailed, ProcessCutShort, FactTold, TensorSampled, SamplingEnded, ValueMadeUp>
      detail;
};

}  // namespace ranksim::detail
