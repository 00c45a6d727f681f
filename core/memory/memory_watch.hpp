#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>

#include "core/memory/machine_memory.hpp"

namespace ranksim::detail {

/// Says that memory has run out, on standard error, and ends the process with status 2. It suits a
/// signal handler and std::set_new_handler.
[[noreturn]] void end_for_lack_of_memory();

/// For a forked process that answers to its parent: `end` gets the message instead, and must not
/// allocate or return.
void set_ending_for_lack_of_memory(void (*end)(std::string_view message));

/// While one lives, its thread calls `end_for_lack_of_memory` just before the kernel would have to
/// kill something. Linux lends memory that it lacks, so no allocation fails first, and much is
/// taken where no budget sees it: by checks, the store, other runs, and the program's own code.
///
/// It looks from a timer on the thread's processor time, by SIGVTALRM, unless the program has a
/// handler for that. A second thread would slow every allocation down.
class MemoryWatch {
 public:
  explicit MemoryWatch(const MachineMemory& machine = MachineMemory::here());
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;
  ~MemoryWatch();

 private:
  static void on_timer(int signal);

  const MachineMemory* machine_;
  const MemoryWatch* outer_;
  /// 0 if it has no timer. A fork inherits none.
  pid_t process_ = 0;
};

}  // namespace ranksim::detail
