#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "bridge/processes/rank_process.hpp"

namespace ranksim::bridge {

/// A folder with the gate at which a command's copies wait, and the door at which a script's own
/// workers knock.
class MeetingPlace {
 public:
  MeetingPlace(const Client& client, std::filesystem::path folder);
  MeetingPlace(const MeetingPlace&) = delete;
  MeetingPlace& operator=(const MeetingPlace&) = delete;
  ~MeetingPlace();

  const std::filesystem::path& folder() const { return folder_; }
  bool is_gate_open() const { return !gate_; }
  void open_gate();
  /// Whoever knocks from now on is turned away.
  void close_door();

  bool is_door_open() const { return is_door_open_; }
  /// Whether the processes have left the mark of that name.
  bool has_mark(std::string_view name, int copy) const;

  /// Whether a worker has made its claim. It does not block.
  bool has_worker();
  /// Null unless `has_worker`.
  std::unique_ptr<RankProcess> take_worker();

 private:
  const Client* client_;
  std::filesystem::path folder_;
  posix::Descriptor gate_;
  posix::Descriptor door_;
  bool is_door_open_ = true;
  std::vector<std::unique_ptr<RankProcess>> visitors_;
};

}  // namespace ranksim::bridge
