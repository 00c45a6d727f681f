#pragma once

#include <filesystem>
#include <set>

#include "bridge/processes/roster.hpp"
#include "bridge/processes/turns.hpp"
#include "bridge/services/gpu_service.hpp"
#include "bridge/services/mail_board.hpp"
#include "bridge/services/set_up.hpp"
#include "bridge/services/store_service.hpp"

namespace ranksim::bridge {

/// The processes of one run, and what their fibers share.
class ProcessSet {
 public:
  /// Made when a rank of the run first asks.
  static ProcessSet& of(const detail::Job& job, const Launcher& launcher);

  explicit ProcessSet(const Launcher& launcher);
  ProcessSet(const ProcessSet&) = delete;
  ProcessSet& operator=(const ProcessSet&) = delete;
  ~ProcessSet();

  /// The first rank of an attempt gathers all of its processes. Null for a rank that has none.
  std::unique_ptr<RankProcess> take(const detail::RankContext& context);
  /// For a rank whose program has come to its end. The last sees to the script that started them.
  void note_end(const detail::RankContext& context);

  Roster& roster() { return *roster_; }
  Turns& turns() { return turns_; }
  GpuUsage& gpus() { return attempt_.gpus; }
  MailBoard& mail() { return attempt_.mail; }
  IdBoard& ids() { return attempt_.ids; }
  /// The workers that are ranks, and have yet to end as such.
  std::set<pid_t>& workers() { return attempt_.workers; }
  FilePrefixes& files() { return files_; }

  /// Shorter once a rank has been stuck, or else a job whose ranks all spin would take that long
  /// for each.
  Duration patience() const;
  void note_stuck() { attempt_.has_had_one_stuck = true; }
  /// Whether this is the attempt's first.
  bool note_failure();
  /// Whether it is the attempt's first of that type from that line.
  bool note_exception(const std::string& type, Site site) {
    return attempt_.exceptions.emplace(type, site.file, site.line).second;
  }

 private:
  struct Attempt {
    int number = -1;
    int ranks_ended = 0;
    bool has_had_one_stuck = false;
    bool has_failed = false;
    bool leads_to_next_round = false;
    std::set<std::tuple<std::string, std::string, int>> exceptions{};
    std::set<pid_t> workers{};
    GpuUsage gpus{};
    MailBoard mail{};
    IdBoard ids{};
  };

  void begin_attempt(const detail::RankContext& context);

  const Launcher* launcher_;
  std::filesystem::path folder_;
  Turns turns_;
  int starts_ = 0;
  Attempt attempt_;
  FilePrefixes files_;
  std::optional<Roster> roster_;
};

}  // namespace ranksim::bridge
