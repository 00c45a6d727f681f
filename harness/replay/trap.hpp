#pragma once

#include <ranksim/report.hpp>

#include "harness/run/run_hooks.hpp"

namespace ranksim::harness {

/// Finds the event at which a finding's culprit was at its line, and on its own stack. The finding
/// itself often arises later and elsewhere, as when a peer times out.
class CulpritFinder final : public Watcher {
 public:
  explicit CulpritFinder(const Finding& finding);

  void watch(const detail::Event& event, std::uint64_t number, const JobState& job) override;
  /// The finding's own, if the culprit never had one.
  std::uint64_t event() const;

 private:
  FindingSite site_;
  std::uint64_t arose_;
  std::uint64_t at_line_ = 0;
  std::uint64_t anywhere_ = 0;
  bool was_just_issued_ = false;
};

/// Says where it is, and raises SIGTRAP, at one event.
class Trap final : public Watcher {
 public:
  Trap(std::uint64_t event, const Report& report) : event_(event), report_(&report) {}

  void watch(const detail::Event& event, std::uint64_t number, const JobState& job) override;

 private:
  std::uint64_t event_;
  const Report* report_;
};

/// Returns if a debugger is attached. Otherwise gdb takes this process's place, and runs its
/// command line again; with no terminal, it prints a backtrace and leaves. A UsageError if there is
/// no gdb.
void enter_debugger();

}  // namespace ranksim::harness
