#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ranksim::detail {

/// The memory that this process can have: the machine's, or less in a container.
class MachineMemory {
 public:
  /// It reads proc/ and sys/ under `root`, which ends in a slash.
  explicit MachineMemory(const std::string& root);
  static const MachineMemory& here();

  /// In bytes, and no more than `ulimit -v` and `-d` allow.
  std::int64_t total() const;
  /// What all processes together can still take and leave the kernel a margin. It is negative
  /// inside that margin. A signal handler may call it.
  std::int64_t spare() const;

 private:
  /// A control group whose limit is below the machine's memory.
  struct Group {
    std::int64_t limit;
    std::string usage_file;
    std::string statistics_file;
    bool is_version_1;
  };

  void add_groups(const std::string& mount, std::string path, bool is_version_1);

  std::string meminfo_;
  std::int64_t installed_;
  std::vector<Group> groups_;
};

/// What a run may plan to take: three quarters of `total()`.
std::int64_t usable_memory();

/// Throws a UsageError unless so many ranks fit into that, before any has been made.
void require_room_for_ranks(int ranks, std::int64_t bytes_each);

}  // namespace ranksim::detail
