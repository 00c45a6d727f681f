#pragma once

#include <map>
#include <ranksim/options.hpp>

#include "core/model/event_sink.hpp"
#include "real/journal/archive.hpp"

namespace ranksim::real {

/// An event or a remark, as bytes. For a FaultFired, the rank is the one that it hits.
struct Record {
  static Record of(Duration time, int rank, const detail::Event::Detail& detail);

  Duration time{};
  int rank = 0;
  std::string bytes{};
};

RANKSIM_FIELDS(Record, it.time, it.rank, it.bytes);

/// Merges the records of all ranks by time, and plays them as the events of one run.
///
/// A rank records an event before that has any effect, so on one clock no effect is played before
/// its cause.
class Timeline {
 public:
  Timeline(const Options& options, detail::EventSink& sink) : options_(&options), sink_(&sink) {}

  /// Each rank's must come in order.
  void add(std::vector<Record> records);
  /// None that is added later can be the cause of one before `time`.
  void play_until(Duration time);

 private:
  void play(const Record& record);

  const Options* options_;
  detail::EventSink* sink_;
  std::vector<Record> waiting_;
  Duration time_{};
  std::size_t faults_fired_ = 0;
  std::map<int, std::size_t> last_fault_by_rank_;
};

}  // namespace ranksim::real
