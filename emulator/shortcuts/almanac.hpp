#pragma once

#include <memory>
#include <unordered_map>

#include "emulator/shortcuts/timetable.hpp"

namespace ranksim::detail {
class Planners;
}

namespace ranksim::emulator {

/// The plans and timetables that a run has worked out. They follow from its cluster and tuning
/// alone, and take nearly half of a short run, so a thread keeps them for its next.
class Almanac {
 public:
  /// The one that this thread has kept, if it suits the options, or else an empty one.
  static std::unique_ptr<Almanac> take(const Options& options);
  /// Unless it is large.
  static void keep(std::unique_ptr<Almanac> almanac);

  explicit Almanac(const Options& options);

  const std::shared_ptr<detail::Planners>& planners() const { return planners_; }
  /// `make` is called unless the timetable of that key is kept. Null if it gives none.
  std::shared_ptr<const Timetable> timetable(std::uint64_t key,
                                             const std::function<std::optional<Timetable>()>& make);

 private:
  /// The timetables' keys hold addresses in it.
  std::shared_ptr<detail::Planners> planners_;
  Numerics numerics_;
  int ranks_;
  std::unordered_map<std::uint64_t, std::shared_ptr<const Timetable>> timetables_;
  std::size_t moves_kept_ = 0;
};

}  // namespace ranksim::emulator
