#pragma once

#include <ranksim/replay.hpp>

#include "harness/recording/recording.hpp"
#include "posix/interruption.hpp"

namespace ranksim::harness {

class Recorder;
class CallRecorder;

/// Writes those of the pictures that have a path.
void write_pictures(const Recorder& recorder, const Report& report, const Provenance& provenance,
                    const std::string& trace, const std::string& html);

/// A run in this process, which leaves files behind.
class FiledRun final : private Watcher {
 public:
  /// Checks the paths, and runs. `may_record` readies it for `recording()` even with no path.
  FiledRun(Options options, const detail::Program& program, Provenance provenance, RunFiles files,
           bool may_record = false, RunHooks hooks = {});
  FiledRun(const FiledRun&) = delete;
  FiledRun& operator=(const FiledRun&) = delete;
  ~FiledRun() override;

  Outcome& outcome() { return outcome_; }
  /// Under a launcher, only one process hears the events, and so only that one writes.
  bool is_the_writer() const { return has_heard_; }
  Recording recording() const;
  void write_files() const;

 private:
  void watch(const detail::Event&, std::uint64_t, const JobState&) override { has_heard_ = true; }

  /// Last to go, so that an interrupted run is still reported and filed.
  std::optional<posix::Interruption> interruption_;
  Options options_;
  Provenance provenance_;
  RunFiles files_;
  std::unique_ptr<Recorder> span_recorder_;
  std::unique_ptr<CallRecorder> call_recorder_;
  Outcome outcome_;
  bool has_heard_;
};

}  // namespace ranksim::harness
