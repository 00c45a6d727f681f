#include "core/memory/machine_memory.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "core/support/process.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::detail {
namespace {

constexpr std::int64_t unlimited = INT64_MAX;

/// The start of one of the kernel's files, read without allocating. Empty if there is none.
class KernelFile {
 public:
  explicit KernelFile(const std::string& path)
      : size_(read_beginning(path.c_str(), text_).size()) {}

  std::string_view text() const { return {text_.data(), size_}; }

  /// The number on the first line that begins with `label`.
  std::optional<std::int64_t> number(std::string_view label = "") const {
    std::string_view rest = text();
    while (!rest.starts_with(label)) {
      if (rest.find('\n') == std::string_view::npos) return std::nullopt;
      rest.remove_prefix(rest.find('\n') + 1);
    }
    rest.remove_prefix(std::min(rest.find_first_not_of(' ', label.size()), rest.size()));
    std::int64_t value = 0;
    const auto read = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    return read.ec == std::errc() ? std::optional(value) : std::nullopt;
  }

  std::int64_t kibibytes_in_bytes(std::string_view label) const {
    const std::optional<std::int64_t> kibibytes = number(label);
    return kibibytes ? *kibibytes * 1024 : unlimited;
  }

 private:
  std::array<char, 4096> text_{};
  std::size_t size_;
};

std::int64_t margin_of(std::int64_t size) {
  return std::clamp(size / 32, std::int64_t{48} << 20U, std::int64_t{4} << 30U);
}

}  // namespace

MachineMemory::MachineMemory(const std::string& root)
    : meminfo_(root + "proc/meminfo"),
      installed_(KernelFile(meminfo_).kibibytes_in_bytes("MemTotal:")) {
  // A line is "0::/path" in version 2, and "4:memory:/path" in version 1.
  const KernelFile memberships(root + "proc/self/cgroup");
  for (std::string_view rest = memberships.text(); !rest.empty();) {
    const std::string_view line = first_line(rest);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const std::string path(line.substr(std::min(line.find('/'), line.size())));
    if (line.starts_with("0::")) add_groups(root + "sys/fs/cgroup", path, false);
    if (line.find(":memory:") != std::string_view::npos)
      add_groups(root + "sys/fs/cgroup/memory", path, true);
  }
}

// The limit of every group above holds too. A container may see only the topmost.
void MachineMemory::add_groups(const std::string& mount, std::string path, bool is_version_1) {
  if (path.ends_with('/')) path.pop_back();
  while (true) {
    const std::string files = mount + path + "/memory.";
    const std::int64_t limit =
        KernelFile(files + (is_version_1 ? "limit_in_bytes" : "max")).number().value_or(unlimited);
    if (limit < installed_) {
      groups_.push_back({limit, files + (is_version_1 ? "usage_in_bytes" : "current"),
                         files + "stat", is_version_1});
    }
    if (path.empty()) return;
    path.erase(path.rfind('/'));
  }
}

const MachineMemory& MachineMemory::here() {
  // Never destroyed, because a signal may come while the process exits.
  static const auto* const machine = new MachineMemory("/");
  return *machine;
}

std::int64_t MachineMemory::total() const {
  std::int64_t least = installed_;
  for (const Group& group : groups_) least = std::min(least, group.limit);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit cap{}; getrlimit(resource, &cap) == 0 && cap.rlim_cur < static_cast<rlim_t>(least))
      least = static_cast<std::int64_t>(cap.rlim_cur);
  }
  return least;
}

std::int64_t MachineMemory::spare() const {
  const KernelFile meminfo(meminfo_);
  std::int64_t least = meminfo.kibibytes_in_bytes("MemAvailable:") - margin_of(installed_);
  if (least < installed_) least += meminfo.number("SwapFree:").value_or(0) * 1024;
  for (const Group& group : groups_) {
    const std::int64_t used = KernelFile(group.usage_file).number().value_or(0);
    // The kernel drops cached files before it kills anything.
    const KernelFile statistics(group.statistics_file);
    const std::int64_t cached =
        statistics.number(group.is_version_1 ? "total_active_file " : "active_file ").value_or(0) +
        statistics.number(group.is_version_1 ? "total_inactive_file " : "inactive_file ")
            .value_or(0);
    least = std::min(least, group.limit - (used - cached) - margin_of(group.limit));
  }
  return least;
}

std::int64_t usable_memory() { return MachineMemory::here().total() / 4 * 3; }

void require_room_for_ranks(int ranks, std::int64_t bytes_each) {
  const std::int64_t usable = usable_memory();
  if (ranks <= usable / bytes_each) return;
  reject({},
         "{} ranks are over the limit of {} on this machine: each takes {} or more, and 3/4 of "
         "its memory is {}",
         ranks, usable / bytes_each, format_bytes(static_cast<double>(bytes_each)),
         format_bytes(static_cast<double>(usable)));
}

}  // namespace ranksim::detail
