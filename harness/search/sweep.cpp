#include "harness/search/sweep.hpp"

#include "harness/search/guide.hpp"
#include "real/journal/archive.hpp"

namespace ranksim {
namespace harness {
namespace {

/// What a guided run returns.
struct SightedRun {
  std::string outcome{};
  bool has_passed = false;
  Sightings sightings{};
};

}  // namespace
}  // namespace harness

namespace real {

RANKSIM_FIELDS(emulator::Delay, it.rank, it.moves, it.is_of_query);
RANKSIM_FIELDS(harness::Lead, it.family, it.promise, it.aim, it.delay, it.rival);
RANKSIM_FIELDS(harness::SightedRun, it.outcome, it.has_passed, it.sightings.states,
               it.sightings.orders, it.sightings.leads);

}  // namespace real

namespace harness {
namespace {

/// The number in the whole search of the shard's run at `index`.
std::uint64_t run_at(const Sweep& sweep, std::uint64_t index) {
  const std::uint64_t length = sweep.lane_length();
  return (((index / length * sweep.shard.count) + sweep.shard.index) * length) + (index % length);
}

/// A guided lane. It goes in *waves*, which end after 1, 4, 8, 16, 32 and 64 runs: short ones learn
/// soon, and long ones keep many cores busy.
class GuidedLane {
 public:
  GuidedLane(const Sweep& sweep, std::uint64_t first_run)
      : guide_(Random(sweep.first_seed, first_run), first_run == 0),
        slots_(std::min(sweep.lane_length(), sweep.runs - first_run)) {
    for (std::size_t place = 0; place < slots_.size(); ++place)
      slots_[place].seed = seed_of_run(sweep.first_seed, first_run + place);
  }

  std::uint64_t seed_at(std::size_t place) const { return slots_.at(place).seed; }

  std::optional<std::size_t> start_one_before(std::size_t end) {
    for (std::size_t place = learnt_; place < std::min(end, slots_.size()); ++place) {
      const bool is_settled = place < wave_end_ || !may_be_steered(place);
      if (is_settled && !std::exchange(slots_[place].has_started, true)) return place;
    }
    return std::nullopt;
  }

  void hear(std::size_t place, SightedRun run) {
    slots_.at(place).run = std::move(run);
    for (; learnt_ < slots_.size() && slots_[learnt_].run; ++learnt_) {
      Slot& slot = slots_[learnt_];
      guide_.learn(slot.seed, slot.run->has_passed, slot.run->sightings);
      slot.run.reset();
      if (learnt_ + 1 == wave_end_) plan_wave();
    }
  }

 private:
  struct Slot {
    std::uint64_t seed = 0;
    bool has_started = false;
    std::optional<SightedRun> run{};
  };

  /// One in four stays plain and one wild, for the bugs to which nothing leads.
  static bool may_be_steered(std::size_t place) { return place % 4 == 1 || place % 4 == 2; }

  void plan_wave() {
    const std::size_t begin = std::exchange(wave_end_, std::max<std::size_t>(4, 2 * wave_end_));
    for (std::size_t place = begin; place < std::min(wave_end_, slots_.size()); ++place) {
      if (may_be_steered(place)) slots_[place].seed = guide_.suggest().value_or(slots_[place].seed);
    }
  }

  Guide guide_;
  std::vector<Slot> slots_;
  std::size_t learnt_ = 0;
  std::size_t wave_end_ = 1;
};

/// The lanes that are under way. While one waits for a wave to end, the next keeps the cores busy.
class GuidedLanes final : public TaskOrder {
 public:
  explicit GuidedLanes(const Sweep& sweep) : sweep_(sweep), length_(sweep.lane_length()) {}

  std::optional<std::uint64_t> next(std::uint64_t end) override {
    for (std::uint64_t lane = oldest_; lane * length_ < end; ++lane) {
      const std::uint64_t begin = lane * length_;
      GuidedLane& runs = lanes_.try_emplace(lane, sweep_, run_at(sweep_, begin)).first->second;
      if (const auto place = runs.start_one_before(end - begin)) return begin + *place;
    }
    return std::nullopt;
  }

  void hear(std::uint64_t index, Return& result) override {
    SightedRun run;
    if (result.kind == Return::Kind::returned) {
      run = real::from_bytes<SightedRun>(result.bytes);
      result.bytes = std::exchange(run.outcome, {});
    }
    lanes_.at(index / length_).hear(index % length_, std::move(run));
  }

  std::uint64_t seed_at(std::uint64_t index) const {
    return lanes_.at(index / length_).seed_at(index % length_);
  }

  void forget_up_to(std::uint64_t index) {
    if ((index + 1) % length_ == 0) lanes_.erase(oldest_++);
  }

 private:
  const Sweep& sweep_;
  std::uint64_t length_;
  std::uint64_t oldest_ = 0;
  std::map<std::uint64_t, GuidedLane> lanes_;
};

}  // namespace

std::uint64_t Sweep::share() const {
  const std::uint64_t round = lane_length() * shard.count;
  const std::uint64_t ahead = lane_length() * shard.index;
  const std::uint64_t rest = runs % round;
  return (runs / round * lane_length()) +
         (rest > ahead ? std::min(rest - ahead, lane_length()) : 0);
}

void Sweep::run(const Perform& perform, const Take& take, const ChildLimits& limits) const {
  GuidedLanes lanes(*this);
  const auto seed_at = [&](std::uint64_t index) {
    return is_guided ? lanes.seed_at(index) : seed_of_run(first_seed, run_at(*this, index));
  };
  const auto task = [&](std::uint64_t index, const ChildHandle& child) {
    const std::uint64_t seed = seed_at(index);
    LeadFinder finder(seed);
    const Outcome outcome =
        perform(run_at(*this, index), seed, child.pulse(), is_guided ? &finder : nullptr);
    if (!is_guided) return to_bytes(outcome);
    return real::to_bytes(
        SightedRun{to_bytes(outcome), outcome.report.passed(), std::move(finder).conclude()});
  };
  const auto hand_on = [&](std::uint64_t index, const Return& result) {
    const std::uint64_t seed = seed_at(index);
    lanes.forget_up_to(index);
    return take(run_at(*this, index), seed, result);
  };
  run_apart(share(), task, hand_on, limits, is_guided ? &lanes : nullptr);
}

}  // namespace harness
}  // namespace ranksim
