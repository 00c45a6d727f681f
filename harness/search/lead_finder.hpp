#pragma once

#include <map>
#include <ranksim/random.hpp>
#include <unordered_map>
#include <unordered_set>

#include "emulator/scheduler/steering.hpp"
#include "harness/run/run_hooks.hpp"

// A *place* is a line of the program, with the kind of move that it makes. An *order* is two uses
// of one key or port by different ranks, of which at least one changes it. A *state* is a place
// that a rank has come to from another, or the places and ranks of an order. All are known by their
// hashes.
namespace ranksim::harness {

/// A way to make a run go otherwise than one that has been seen.
struct Lead {
  /// The likeliest to show a bug comes first.
  enum class Promise { check_then_act, reversal, stall };

  /// Shared by the leads that differ only in their ranks, keys and turns of a loop.
  std::uint64_t family = 0;
  Promise promise = Promise::stall;
  /// The order that it is meant to bring about, or 0.
  std::uint64_t aim = 0;
  /// Without one, it is to have freed ports given out again.
  std::optional<emulator::Delay> delay{};
  /// The rank that is to get ahead, if that is known.
  std::optional<std::uint64_t> rival{};
};

/// What a guide learns from one run. Its size has a bound.
struct Sightings {
  std::vector<std::uint64_t> states{};
  std::vector<std::uint64_t> orders{};
  std::vector<Lead> leads{};
};

/// Follows a run, for its sightings.
class LeadFinder final : public Watcher {
 public:
  /// The seed picks among leads that are too many.
  explicit LeadFinder(std::uint64_t seed) : random_(seed) {}

  void watch(const detail::Event& event, std::uint64_t number, const JobState& job) override;
  Sightings conclude() &&;

 private:
  /// Of a key or a port.
  struct Use {
    enum class Kind { look, await, take, count, put, overwrite, remove, bind, unbind };

    bool changes() const { return kind != Kind::look && kind != Kind::await; }

    Kind kind;
    std::uint64_t object;
    std::uint64_t place;
    emulator::Delay delay;
    Duration time;
    /// It writes what its rank has just read.
    bool is_update = false;
    /// Its rank's collectives before it, and before the rank knew that it had taken effect.
    std::uint64_t round = 0;
    std::uint64_t settled_in = UINT64_MAX;
  };

  struct Track {
    std::uint64_t moves = 0;
    /// When the program last ran, and its moves before that moment.
    Duration awake_at = Duration::min();
    std::uint64_t moves_asleep = 0;
    std::uint64_t place = 0;
    std::uint64_t collectives = 0;
    bool awaits_store = false;
    bool has_joined = false;
    int store_host = detail::no_rank;
    /// Places in `uses_`.
    std::vector<std::size_t> queries{};
  };

  /// The last few uses of an object.
  struct Past {
    std::vector<const Use*> changes{};
    std::vector<const Use*> looks{};
    const Use* first_change = nullptr;
  };

  /// The leads of one family that are kept, as places in the sightings, and how many there were.
  struct Sample {
    std::vector<std::size_t> kept{};
    std::uint64_t offered = 0;
  };

  void note_waking(Track& track, Duration time);
  void note_move(const detail::Event& event, Track& track);
  void note_query(const detail::Event& event, Track& track);
  void note_port(const detail::Event& event, const Track& track);
  void note_closed_store();
  void postpone_queries(const Track& track, Duration from, Duration until);
  void compare(const Use& first, const Use& second, const Past& past);
  void offer(const Lead& lead);
  void note(std::vector<std::uint64_t>& list, std::uint64_t hash);

  Random random_;
  std::map<int, Track> tracks_;
  std::vector<Use> uses_;
  std::unordered_set<std::uint64_t> own_ports_;
  std::unordered_set<std::uint64_t> noted_;
  std::unordered_map<std::uint64_t, Sample> samples_;
  Sightings sightings_;
};

}  // namespace ranksim::harness
