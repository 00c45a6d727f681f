#include "emulator/shortcuts/almanac.hpp"

#include "core/planning/planner.hpp"

namespace ranksim::emulator {
namespace {

constexpr std::size_t moves_of_a_small_one = 100'000;

thread_local std::unique_ptr<Almanac> kept_almanac;

}  // namespace

std::unique_ptr<Almanac> Almanac::take(const Options& options) {
  std::unique_ptr<Almanac> kept = std::move(kept_almanac);
  if (!kept || kept->numerics_ != options.numerics || !kept->planners_->suit(options))
    return std::make_unique<Almanac>(options);
  kept->ranks_ = options.ranks;
  return kept;
}

void Almanac::keep(std::unique_ptr<Almanac> almanac) {
  if (almanac->moves_kept_ <= moves_of_a_small_one) kept_almanac = std::move(almanac);
}

Almanac::Almanac(const Options& options)
    : planners_(std::make_shared<detail::Planners>(options)),
      numerics_(options.numerics),
      ranks_(options.ranks) {}

std::shared_ptr<const Timetable> Almanac::timetable(
    std::uint64_t key, const std::function<std::optional<Timetable>()>& make) {
  if (const auto kept = timetables_.find(key); kept != timetables_.end()) return kept->second;
  std::optional<Timetable> made = make();
  if (!made) return timetables_[key] = nullptr;
  auto timetable = std::make_shared<const Timetable>(*std::move(made));

  // A program whose sizes keep changing must not keep one for each.
  const std::size_t moves_max =
      moves_of_a_small_one + (64 * static_cast<std::size_t>(ranks_)) + (4 * timetable->size());
  if (moves_kept_ > moves_max) {
    timetables_.clear();
    moves_kept_ = 0;
  }
  moves_kept_ += timetable->size();
  return timetables_[key] = std::move(timetable);
}

}  // namespace ranksim::emulator
