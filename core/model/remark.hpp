#pragma once

#include "core/model/event.hpp"

// What the bridge tells of the processes behind a job's ranks. A remark takes no part in the run:
// it has no number, and the digest leaves it out. So it may hold what varies between two runs of
// one seed, such as a figure that depends on a garbage collector.
namespace ranksim::detail {

enum class Language { cpp, python };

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

/// The rank has brought a tensor to a group from the GPU of another of its members, or would
/// have if its CPU tensors had not been excused.
struct GpuShared {
  GroupId group;
  int gpu;
  Site site;
  int other_rank;
  Site other_site;
};

/// The rank's next call is on a group of Gloo's, whose work no GPU's queue holds up.
struct GlooGroupUsed {
  GroupId group;
};

/// The script that started the workers has failed, though they had not.
struct StarterFailed {
  const Failure* failure;
};

/// The process has ended well, but by os._exit, and with its default group still there.
struct ProcessCutShort {
  Site site;
};

struct Remark {
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&detail);
  }

  int rank;
  std::variant<ProcessStarted, ProcessDismissed, WorldFormed, StoreUsed, GpuUsed, CpuTensorExcused,
               GpuMemoryPeaked, GpuShared, GlooGroupUsed, StarterFailed, ProcessCutShort>
      detail;
};

}  // namespace ranksim::detail
