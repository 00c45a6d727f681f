#pragma once

#include <filesystem>
#include <set>

#include "python/bridge/launcher.hpp"
#include "python/bridge/rank_process.hpp"

namespace ranksim::python {

/// The processes of one run, and what their fibers share.
class Crew {
 public:
  /// Made when a rank of the run first asks.
  static Crew& of(const detail::Job& job, const Launcher& launcher);

  explicit Crew(const Launcher& launcher);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  /// The first rank of an attempt starts all of its processes, which import PyTorch side by side.
  /// From their first requests on, only one runs at a time.
  std::unique_ptr<RankProcess> take(const detail::RankContext& context);
  /// For a process that is only being torn down, which nobody need wait for now.
  void give_back(int rank, std::unique_ptr<RankProcess> process);

  /// What those that were stuck before their first request had been given.
  Duration patience_at_start() const { return patience_at_start_; }
  /// Shorter once a rank has been stuck, or else a job whose ranks all spin would take that long
  /// for each.
  Duration patience() const;
  void note_stuck() { has_had_one_stuck_ = true; }
  /// Whether this is the attempt's first.
  bool note_failure() { return !std::exchange(has_failed_, true); }
  /// Whether it is the attempt's first of that type from that line.
  bool note_exception(const std::string& type, Site site) {
    return exceptions_.emplace(type, site.file, site.line).second;
  }

 private:
  void begin_attempt(const detail::RankContext& context);
  void await_first_requests();

  const Launcher* launcher_;
  std::filesystem::path folder_;
  int attempt_ = -1;
  std::vector<std::unique_ptr<RankProcess>> processes_;
  Duration patience_at_start_{};
  bool has_had_one_stuck_ = false;
  bool has_failed_ = false;
  std::set<std::tuple<std::string, std::string, int>> exceptions_;
};

}  // namespace ranksim::python
